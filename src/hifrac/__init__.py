"""Calibrated HI masses for optically selected galaxies."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from hifrac.errors import HifracError

if TYPE_CHECKING:
    from hifrac.models.mixture import Mixture
    from hifrac.models.model import Model, load
    from hifrac.paper.run import Reproduction
    from hifrac.workflows import data
    from hifrac.workflows.census import Census, census
    from hifrac.workflows.columns import ColumnReport, columns
    from hifrac.workflows.evaluate import Evaluation, evaluate
    from hifrac.workflows.match import match
    from hifrac.workflows.plan import Plan, plan
    from hifrac.workflows.predict import predict
    from hifrac.workflows.read import read
    from hifrac.workflows.reproduce import reproduce
    from hifrac.workflows.stack import Stack, stack
    from hifrac.workflows.train import train

__version__ = "0.3.0"
__all__ = [
    "Census",
    "ColumnReport",
    "Evaluation",
    "HifracError",
    "Mixture",
    "Model",
    "Plan",
    "Reproduction",
    "Stack",
    "census",
    "columns",
    "data",
    "evaluate",
    "load",
    "match",
    "plan",
    "predict",
    "read",
    "reproduce",
    "stack",
    "train",
]

# Exports load on first use, so that `import hifrac` and `hifrac --help` need neither JAX nor Arrow.
_HOMES = {
    "ColumnReport": "workflows.columns",
    "Evaluation": "workflows.evaluate",
    "Mixture": "models.mixture",
    "Model": "models.model",
    "Reproduction": "paper.run",
    "load": "models.model",
}


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'hifrac' has no attribute {name!r}")
    module = import_module("hifrac." + _HOMES.get(name, f"workflows.{name.lower()}"))
    return module if name == "data" else getattr(module, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
