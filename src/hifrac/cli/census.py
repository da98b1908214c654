"""`hifrac census`."""

from typing import Annotated

from hifrac.cli.options import (
    CatalogArgument,
    ColumnOption,
    H0Option,
    IgnoreHiOption,
    MassScaleOption,
    ModelOption,
    column_choices,
    option,
)
from hifrac.progress import notes


def command(
    catalog: CatalogArgument,
    output: Annotated[str | None, option("DIR", "A folder for the report and tables.", "--output", "-o")] = None,
    by: Annotated[
        list[str] | None,
        option("NAME[=BINS]", "Divide by a column, log_mstar or colour; BINS is a number or edges. Repeatable."),
    ] = None,
    weights: Annotated[
        str | None, option("NAME", "A column of weights, such as 1/Vmax per Mpc^3. Adds the mass function.")
    ] = None,
    volume: Annotated[
        float | None, option("MPC3", "The volume that the catalogue fills, for H0 = 70. Adds the mass function.")
    ] = None,
    gas_rich: Annotated[float, option("RATIO", "The M_HI/M* above which a galaxy is gas-rich.")] = 1.0,
    draws: Annotated[int | None, option("N", "Joint draws. [default: 2,000, down to 200 for a million rows]")] = None,
    export_draws: Annotated[int, option("N", "Write this many draws of every galaxy.")] = 0,
    table_format: Annotated[
        str, option("NAME", "For the tables of galaxies and draws: csv, fits, parquet, ecsv, vot or tsv.", "--format")
    ] = "csv",
    ignore_hi: IgnoreHiOption = False,
    seed: Annotated[int, option("N", "Of the draws.")] = 0,
    model: ModelOption = "population",
    column: ColumnOption = None,
    h0: H0Option = None,
    mass_scale: MassScaleOption = None,
) -> None:
    """Sum HI over a population: total mass, gas fractions and the mass function, with errors."""
    from hifrac.workflows.census import census

    result = census(
        catalog,
        output,
        by=by or (),
        weights=weights,
        volume=volume,
        gas_rich=gas_rich,
        draws=draws,
        export_draws=export_draws,
        table_format=table_format,
        ignore_hi=ignore_hi,
        seed=seed,
        model=model,
        columns=column_choices(column),
        h0=h0,
        mass_scale=mass_scale,
    )
    print(result)
    notes.info("Use -o DIR for groups, figures and best estimates." if output is None else f"See {output}/report.html")
