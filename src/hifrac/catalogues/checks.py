"""Stop a run whose columns cannot be what they claim."""

import math
import shlex

import numpy as np

from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.header import Header
from hifrac.catalogues.quantities import INPUTS, Mistake
from hifrac.catalogues.terms import Cells, Term, Unclear, first, formula

_FEWEST_WORDS = 3


def _excess(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    return np.maximum(low - values, values - high)


def is_made(header: Header, mistake: Mistake, term: Term, inputs: InputTerms) -> bool:
    """Whether the term's values show this mistake. One bad row among others is only a bad row."""
    low, high, _, fewest, share, is_outside = mistake
    if is_outside:
        term, low, high = formula(_excess, "{}", term, low, high, spreads=False), 0, math.inf
    if not header.mostly(term, low, high, share, fewest):
        return False
    any_input = first(*(read for key, read in inputs.items() if read.columns() and INPUTS[key].form != "class"))
    return header.mostly(term, low, high, share, max(fewest, 2)) or not header.has_values(any_input, fewest=2)


def _holds_only_text(header: Header, term: Term) -> bool:
    cells = next(leaf for leaf in term.leaves() if isinstance(leaf, Cells))
    return (
        header.is_text(cells.name)
        and not header.has_values(cells)
        and header.has_values(header.unreadable(cells), above=0, fewest=_FEWEST_WORDS)
    )


def problem_with(header: Header, key: str, inputs: InputTerms) -> str | None:
    """Why this input cannot be used, if it cannot."""
    term = inputs[key]
    for leaf in term.leaves():
        if isinstance(leaf, Unclear):
            choice = f"--column {key}={shlex.quote(leaf.candidates[0])}" if leaf.candidates else f"--column {key}=NAME"
            return f"Cannot read {key}: {leaf.problem}. Choose with {choice}, or ignore it with --column {key}="
    if not term.columns() or INPUTS[key].form == "class":
        return None
    name = term.columns()[0]
    if _holds_only_text(header, term):
        return (
            f"The column {name} cannot be {key}: it holds text such as {header.first_text(name)[:40]!r}, and no "
            f"numbers. Choose another with --column {key}=NAME, or ignore it with --column {key}="
        )
    for mistake in INPUTS[key].mistakes:
        if is_made(header, mistake, term, inputs):
            return (
                f"The column {name} cannot be {key}: its values are around {header.votes.typical(term):.4g}, and "
                f"{mistake.explained(key, name)}. To ignore it, use --column {key}="
            )
    return None
