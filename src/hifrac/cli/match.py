"""`hifrac match`."""

from contextlib import suppress
from typing import Annotated

import typer

from hifrac.cli.options import CatalogArgument, ColumnOption, H0Option, MassScaleOption, column_choices


def command(
    catalog: CatalogArgument,
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="The extension picks the format; - is CSV.")
    ],
    column: ColumnOption = None,
    h0: H0Option = None,
    mass_scale: MassScaleOption = None,
    galaxy_error: Annotated[
        float, typer.Option(metavar="ARCSEC", help="The galaxies' position error, if well over an arcsecond.")
    ] = 0.0,
    centroids: Annotated[
        bool, typer.Option("--centroids", help="Use ALFALFA's HI centroids, not its optical identifications.")
    ] = False,
    hi_catalog: Annotated[
        str | None, typer.Option(metavar="FILE", help="Match to this HI catalogue instead of ALFALFA.")
    ] = None,
    position_error: Annotated[
        str | None, typer.Option(metavar="ARCSEC|COLUMN", help="The HI catalogue's position error, per axis.")
    ] = None,
    beam: Annotated[
        float | None, typer.Option(metavar="ARCSEC", help="Its beam's FWHM. Default: 10 position errors.")
    ] = None,
    hi_column: Annotated[
        list[str] | None,
        typer.Option(
            metavar="OURS=THEIRS",
            help="--column for the HI catalogue; also flux_jy_kms, flux_err_jy_kms and w50_kms.",
        ),
    ] = None,
) -> None:
    """Append what ALFALFA saw at each galaxy: a detection, an upper limit, or nothing that tells."""
    from hifrac.workflows.match import match

    error_or_column: float | str | None = position_error
    with suppress(ValueError):
        error_or_column = float(position_error or "")
    match(
        catalog,
        output,
        columns=column_choices(column),
        h0=h0,
        mass_scale=mass_scale,
        hi_catalog=hi_catalog,
        hi_columns=column_choices(hi_column),
        position_error=error_or_column,
        beam=beam,
        galaxy_error=galaxy_error,
        centroids=centroids,
    )
