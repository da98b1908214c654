"""`hifrac.data`: list, download and verify the public catalogues, and query SDSS."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hifrac.errors import HifracError
from hifrac.progress import notes
from hifrac.surveys import skyserver_sql as sql
from hifrac.surveys.download import check, fetch, locate
from hifrac.surveys.public_files import PUBLIC_FILES, PublicFile

__all__ = ["LocalCopy", "download", "list", "sdss", "sdss_sql", "verify"]


@dataclass(frozen=True)
class LocalCopy:
    """A public file, and where it lies.

    Attributes
    ----------
    file : PublicFile
        With its `name`, `url`, `sha256`, `size_bytes` and `publication`.
    path : Path or None
        None until it is downloaded.

    Examples
    --------
    >>> hifrac.data.list("eco")[0].file.publication
    'Moffett et al. 2015'
    """

    file: PublicFile
    path: Path | None


def list(*names: str) -> tuple[LocalCopy, ...]:
    """Say which public files there are, and where each lies.

    Parameters
    ----------
    *names : str
        Surveys, such as "xgass", or single files. None means all.

    Returns
    -------
    tuple of LocalCopy

    Examples
    --------
    >>> [copy.file.name for copy in hifrac.data.list("eco")]
    ['eco/eco_dr1.csv']
    """
    return tuple(LocalCopy(file, locate(file.name)) for file in _select(names))


def download(*names: str) -> tuple[Path, ...]:
    """Download the public files that are not on disk yet.

    Parameters
    ----------
    *names : str
        Surveys, such as "xgass", or single files. None means all.

    Returns
    -------
    tuple of Path

    Examples
    --------
    >>> (path,) = hifrac.data.download("xgass")  # doctest: +SKIP
    """
    return tuple(fetch(file.name) for file in _select(names))


def verify(*names: str) -> tuple[LocalCopy, ...]:
    """Check the public files on disk against their hashes, with no download.

    Parameters
    ----------
    *names : str
        Surveys, such as "xgass", or single files. None means all.

    Returns
    -------
    tuple of LocalCopy

    Raises
    ------
    HifracError
        If a file is wrong, or is absent though it was asked for by name.

    Examples
    --------
    >>> copies = hifrac.data.verify()
    """
    copies = list(*names)
    faults = [check(copy.file, copy.path) for copy in copies if names or copy.path]
    if any(faults):
        raise HifracError("\n".join(filter(None, faults)))
    return copies


def sdss_sql(
    *,
    ra: tuple[float, float] = sql.ALL_RA,
    dec: tuple[float, float] = sql.ALL_DEC,
    redshift: tuple[float, float] = sql.ALFALFA_REDSHIFTS,
    skip_cuts: Sequence[str] = (),
) -> str:
    """Give the query that `sdss` makes, as one statement for CasJobs.

    Parameters
    ----------
    ra, dec : pair of float
        Degrees. RA runs east from the first, across 0 if the second is smaller.
    redshift : pair of float
        The heliocentric range.
    skip_cuts : sequence of str
        Quality cuts to leave out: "class", "zWarning", "clean", "mpa-jhu" or "reliable".

    Returns
    -------
    str

    Examples
    --------
    >>> "p.dec >= 0.0 AND p.dec < 36.0" in hifrac.data.sdss_sql(dec=(0, 36))
    True
    """
    return sql.Selection(ra, dec, redshift, sql.cuts_without(skip_cuts)).whole_sql()


def sdss(
    output: str | os.PathLike | None = None,
    *,
    ra: tuple[float, float] = sql.ALL_RA,
    dec: tuple[float, float] = sql.ALL_DEC,
    redshift: tuple[float, float] = sql.ALFALFA_REDSHIFTS,
    skip_cuts: Sequence[str] = (),
    release: int = sql.RELEASE,
    page_rows: int = sql.PAGE_ROWS,
    server: str = sql.SERVER,
) -> Any:
    """Fetch SDSS photometry, redshifts and MPA-JHU masses. A run that fails resumes when it is made again.

    Parameters
    ----------
    output : path, optional
        The file to write. Its extension picks the format.
    ra, dec : pair of float
        Degrees. RA runs east from the first, across 0 if the second is smaller.
    redshift : pair of float
        The heliocentric range.
    skip_cuts : sequence of str
        Quality cuts to leave out: "class", "zWarning", "clean", "mpa-jhu" or "reliable".
    release : int
        The data release, 12 or later.
    page_rows : int
        The rows to ask for at a time.
    server : str
        The address of SkyServer, or of a mirror.

    Returns
    -------
    astropy.table.Table
        Its ``meta["rows_left"]`` has the number of spectra in the region, and the number after each cut.

    Examples
    --------
    >>> autumn = hifrac.data.sdss(ra=(330, 45), dec=(0, 36))  # doctest: +SKIP
    """
    from hifrac.surveys.skyserver import SkyServer
    from hifrac.surveys.skyserver_pages import MAX_PAGE_ROWS, count_rows, fetched_rows
    from hifrac.tables.astropy_tables import to_astropy
    from hifrac.tables.writing import check_output, write_table

    selection = sql.Selection(ra, dec, redshift, sql.cuts_without(skip_cuts))
    service = SkyServer(server, release)
    if not 1 <= page_rows <= MAX_PAGE_ROWS:
        raise HifracError(f"--page-rows takes 1 to {MAX_PAGE_ROWS:,}, SkyServer's limit; got {page_rows:,}.")
    if output is not None:
        check_output(output)

    rows_left = count_rows(service, selection)
    n_rows = rows_left["region"]
    notes.info("%s spectra lie in the region and the redshift range.", f"{n_rows:,}")
    for cut in selection.cuts:
        notes.info("  %-9s removes %9s and leaves %9s", cut, f"{n_rows - rows_left[cut]:,}", f"{rows_left[cut]:,}")
        n_rows = rows_left[cut]

    with fetched_rows(service, selection, n_rows, page_rows) as rows:
        if output is not None:
            provenance = {
                "hifrac_source": service.url,
                "hifrac_query": " ".join(selection.whole_sql().split()),
                "hifrac_rows_left": ", ".join(f"{step} {count}" for step, count in rows_left.items()),
            }
            write_table(output, rows, provenance)
    table = to_astropy(rows)
    table.meta["rows_left"] = rows_left
    return table


def _select(names: Sequence[str]) -> Sequence[PublicFile]:
    def matching(name: str) -> set[str]:
        found = {key for key in PUBLIC_FILES if name.lower() in (key.lower(), *key.lower().split("/"))}
        if not found:
            surveys = ", ".join(dict.fromkeys(key.split("/")[0] for key in PUBLIC_FILES))
            raise HifracError(f"There is no catalogue named {name!r}. Choose from {surveys}, or name one file.")
        return found

    wanted = {key for name in names for key in matching(name)}
    return [file for key, file in PUBLIC_FILES.items() if key in wanted or not names]
