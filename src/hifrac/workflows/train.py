"""Fit a model."""

import os

from hifrac.models.model import Model
from hifrac.tables.atomic import check_destination
from hifrac.workflows.rebuild import rebuild


def train(catalog: None = None, output: str | os.PathLike | None = None, *, recipe: str = "population") -> Model:
    if output is not None:
        check_destination(output)
    model = rebuild(recipe)
    if output is not None:
        model.save(output)
    return model
