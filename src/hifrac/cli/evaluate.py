"""`hifrac evaluate`."""

from typing import Annotated

from hifrac.cli.options import (
    BlankOption,
    CatalogArgument,
    ColumnOption,
    H0Option,
    MassScaleOption,
    ModelOption,
    column_choices,
    option,
)
from hifrac.progress import notes


def command(
    catalog: CatalogArgument,
    output: Annotated[str | None, option("DIR", "A folder for the report and tables.", "--output", "-o")] = None,
    model: ModelOption = "population",
    compare: Annotated[list[str] | None, option("NAME|FILE", "Another model to score beside it. Repeatable.")] = None,
    flux_limit: Annotated[float | None, option("JY_KMS", "The depth of a catalogue without upper limits.")] = None,
    blank_is_undetected: BlankOption = False,
    table_format: Annotated[
        str, option("NAME", "For the table of galaxies: csv, fits, parquet, ecsv, vot or tsv.", "--format")
    ] = "csv",
    column: ColumnOption = None,
    h0: H0Option = None,
    mass_scale: MassScaleOption = None,
) -> None:
    """Score a model against measurements and upper limits, and find galaxies with unusual HI."""
    from hifrac.workflows.evaluate import evaluate

    result = evaluate(
        catalog,
        output,
        model=model,
        compare=compare or (),
        flux_limit=flux_limit,
        blank_is_undetected=blank_is_undetected,
        table_format=table_format,
        columns=column_choices(column),
        h0=h0,
        mass_scale=mass_scale,
    )
    print(result)
    notes.info(
        "Use -o DIR for figures and each galaxy's deficiency." if output is None else f"See {output}/report.html"
    )
