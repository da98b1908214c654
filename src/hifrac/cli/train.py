"""`hifrac train`."""

from typing import Annotated

import typer

from hifrac.progress import notes


def command(
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="The model file to write.")],
    recipe: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="population, alfalfa-detected or a YAML file.")
    ] = "population",
) -> None:
    """Fit a model to your own surveys; with no catalogue, rebuild a shipped one."""
    from hifrac.workflows.train import train

    notes.info("Wrote %s to %s", train(None, output, recipe=recipe).label, output)
