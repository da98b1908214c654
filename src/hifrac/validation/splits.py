"""Dividing galaxies into those that train a model, those that stop its training, and those that test it."""

from typing import NamedTuple

import numpy as np

from hifrac.errors import import_extra


class Split(NamedTuple):
    """Three disjoint sets of row numbers."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def without(self, withheld: np.ndarray) -> "Split":
        """The same split, less the rows where the mask `withheld` is true."""
        return Split(*(rows[~withheld[rows]] for rows in self))


def random_split(n_rows: int, validation_share: float, test_share: float, seed: int) -> Split:
    """scikit-learn's shuffle, in its order: the test rows first, then the validation rows from the rest."""
    divide = import_extra("sklearn.model_selection", "paper").train_test_split
    rest, test = divide(np.arange(n_rows), test_size=test_share, random_state=seed)
    training, validation = divide(rest, test_size=validation_share / (1 - test_share), random_state=seed)
    return Split(training, validation, test)
