"""`hifrac data`."""

from typing import Annotated, Any

import typer

from hifrac.cli.options import option
from hifrac.errors import HifracError
from hifrac.progress import notes
from hifrac.surveys import skyserver_sql as defaults

command = typer.Typer(help="List, download and verify the public catalogues; query SDSS.", no_args_is_help=True)

Names = Annotated[
    list[str] | None, typer.Argument(metavar="[NAME]...", help="A survey, such as xgass, or one file. Default: all.")
]


@command.command("list")
def list_files(names: Names = None) -> None:
    """Show each public file, who made it, and whether it is on disk."""
    from hifrac.workflows import data

    for copy in data.list(*names or ()):
        print(f"{copy.file.name} ({copy.file.size_bytes / 1e6:.2f} MB): {copy.file.publication}")
        print(f"    {copy.path or f'not downloaded; from {copy.file.url}'}")


@command.command()
def download(names: Names = None) -> None:
    """Download the files that are not on disk yet, and print the path of each."""
    from hifrac.workflows import data

    print(*data.download(*names or ()), sep="\n")


@command.command()
def verify(names: Names = None) -> None:
    """Check the files on disk against their SHA-256 hashes."""
    from hifrac.workflows import data

    for copy in data.verify(*names or ()):
        print(f"{'ok' if copy.path else 'not downloaded':14}  {copy.file.name}")


@command.command()
def sdss(
    output: Annotated[str | None, option("FILE", "The extension picks the format.", "--output", "-o")] = None,
    ra: Annotated[tuple[float, float], option("FROM TO", "Degrees; 330 45 crosses RA = 0.")] = defaults.ALL_RA,
    dec: Annotated[tuple[float, float], option("MIN MAX", "Degrees.")] = defaults.ALL_DEC,
    redshift: Annotated[tuple[float, float], option("MIN MAX", "Heliocentric.")] = defaults.ALFALFA_REDSHIFTS,
    skip_cut: Annotated[
        list[str] | None, option("NAME", f"Do not apply this cut: {', '.join(defaults.CUTS)}. Repeatable.")
    ] = None,
    release: Annotated[int, typer.Option(help="The data release.")] = defaults.RELEASE,
    page_rows: Annotated[int, typer.Option(help="Rows to ask for at a time.")] = defaults.PAGE_ROWS,
    server: Annotated[str, option("URL", "SkyServer, or a mirror.")] = defaults.SERVER,
    print_sql: Annotated[
        bool, typer.Option("--print-sql", help="Print the query for CasJobs, and contact nothing.")
    ] = False,
) -> None:
    """Fetch SDSS photometry, redshifts and MPA-JHU masses for a region. Repeat a broken run to resume."""
    from hifrac.workflows import data

    selection: dict[str, Any] = {"ra": ra, "dec": dec, "redshift": redshift, "skip_cuts": skip_cut or ()}
    if print_sql:
        print(data.sdss_sql(**selection))
        return
    if output is None:
        raise HifracError("Give -o FILE for the result, or --print-sql to see the query.")
    table = data.sdss(output, **selection, release=release, page_rows=page_rows, server=server)
    notes.info("Wrote %s rows to %s.", f"{len(table):,}", output)
