"""Options that several commands share."""

from typing import Annotated, Any

import typer

from hifrac.errors import HifracError

CatalogArgument = Annotated[
    str,
    typer.Argument(metavar="CATALOG", help="A galaxy table in any common format, or - for standard input."),
]
ModelOption = Annotated[
    str, typer.Option("--model", metavar="NAME|FILE", help="population, alfalfa-detected or a model file.")
]
ColumnOption = Annotated[
    list[str] | None,
    typer.Option("--column", metavar="OURS=THEIRS", help="Read one of our inputs from this column. Repeatable."),
]
H0Option = Annotated[
    float | None,
    typer.Option("--h0", help="The H0 that the table's distances, luminosities and masses assume, if not 70."),
]
MassScaleOption = Annotated[
    str | None,
    typer.Option("--mass-scale", metavar="NAME|DEX", help="The scale of the table's stellar masses, if not MPA-JHU."),
]
IgnoreHiOption = Annotated[bool, typer.Option("--ignore-hi", help="Leave out the table's HI measurements and limits.")]
BlankOption = Annotated[
    bool, typer.Option("--blank-is-undetected", help="Rows without HI were observed to --flux-limit, and not detected.")
]


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text)


def column_choices(pairs: list[str] | None) -> dict[str, str]:
    """`--column OURS=THEIRS` options as a mapping."""
    choices: dict[str, str] = {}
    for pair in pairs or []:
        ours, separator, theirs = (part.strip() for part in pair.partition("="))
        if not separator or not ours:
            raise HifracError(f"--column takes OURS=THEIRS, as in --column redshift=zspec; got {pair!r}.")
        if choices.setdefault(ours, theirs) != theirs:
            raise HifracError(f"--column gives {ours} twice: {choices[ours]} and {theirs}.")
    return choices
