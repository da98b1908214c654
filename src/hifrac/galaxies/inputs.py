"""A table's inputs, cleared of the values that no galaxy could have."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from hifrac.catalogues.quantities import DISTANCE_CONFLICT, INPUTS

Values = np.ndarray | None


def first_known(*choices: Values) -> Values:
    """Row by row, the first choice that is not NaN. None stands for a column that is absent throughout."""

    def fill(best: np.ndarray, other: np.ndarray) -> np.ndarray:
        gaps = np.isnan(best)
        return np.where(gaps, other, best) if gaps.any() else best

    present = [choice for choice in choices if choice is not None]
    return reduce(fill, present) if present else None


def or_else(values: Values, default: float | np.ndarray) -> np.ndarray:
    filled = first_known(values, np.asarray(default, np.float32))
    assert filled is not None
    return filled


class CheckedInputs:
    """A table's columns in single precision, with impossible values blanked and their rows remembered."""

    def __init__(self, columns: Mapping[str, np.ndarray]) -> None:
        self.n_rows = len(next(iter(columns.values())))
        self._blank = np.broadcast_to(np.float32(np.nan), self.n_rows)
        self.has_bad_value = np.zeros(self.n_rows, bool)
        with np.errstate(over="ignore"):  # What is too large for single precision is impossible anyway.
            self._columns = {
                name: self.within(quantity.possible, values if quantity.form == "angle" else values.astype(np.float32))
                for name, values in columns.items()
                if (quantity := INPUTS.get(name))
            }
        self._settings = {name: values for name, values in columns.items() if name not in self._columns}
        self.is_not_galaxy = self.filled(self("object_class")) == 1
        self.has_distance_conflict = (self.filled(columns.get(DISTANCE_CONFLICT)) == 1) & ~self.is_not_galaxy
        if self.is_not_galaxy.any():  # Nothing of such a row may reach a plan, a total or a fit.
            for name in self._columns.keys() - {"ra", "dec"}:
                self._columns[name] = np.where(self.is_not_galaxy, np.nan, self._columns[name])

    def __call__(self, name: str) -> Values:
        return self._columns.get(name)

    def setting(self, name: str) -> Values:
        """One of the columns that say how to read the others."""
        return self._settings.get(name)

    def code(self, name: str, default: np.ndarray | int) -> np.ndarray:
        """A setting that is a place in a list, for each row or for all."""
        if (places := self.setting(name)) is None:
            return np.asarray(default, np.int8)
        return np.where(np.isfinite(places), places, default).astype(np.int8)

    def revise(self, name: str, rows: np.ndarray, values: np.ndarray) -> None:
        """Give some rows other values, leaving the table's own column as it was."""
        self._columns[name] = self.filled(self(name)).copy()
        self._columns[name][rows] = values

    def within(self, possible: tuple[float, float], values: np.ndarray) -> np.ndarray:
        """`values`, whether read or derived, with NaN outside the possible range."""
        low, high = possible
        if not (np.fmin.reduce(values, initial=low) < low or np.fmax.reduce(values, initial=high) > high):
            return values
        impossible = (values < low) | (values > high)
        self.has_bad_value |= impossible
        return np.where(impossible, np.nan, values)

    def filled(self, values: Values) -> np.ndarray:
        """A whole column, of NaN where it is absent."""
        if values is None:
            return self._blank
        return values if np.ndim(values) else np.broadcast_to(values, self.n_rows)


@dataclass(frozen=True)
class Measured:
    """A quantity and its declared error. Either is None if no row has it."""

    value: Values = None
    error: Values = None


def best_of(*choices: Measured) -> Measured:
    """Row by row, the first choice with a value, and that choice's own error."""
    present = [(choice.value, choice.error) for choice in choices if choice.value is not None]
    if all(error is None for _, error in present):
        return Measured(first_known(*(value for value, _ in present)))
    errors = (np.where(np.isnan(value), np.nan, or_else(error, 0)) for value, error in present)
    return Measured(first_known(*(value for value, _ in present)), first_known(*errors))


def combined(*errors: Values) -> Values:
    """Errors in quadrature."""
    squares = [or_else(error, 0) ** 2 for error in errors if error is not None]
    return np.sqrt(sum(squares)) if squares else None


def given(inputs: CheckedInputs, name: str) -> Measured:
    return Measured(inputs(name), inputs(f"{name}_err"))
