"""Divide galaxies into those that train a model, those that stop its training, and those that test it."""

from typing import NamedTuple

import numpy as np

from hifrac.errors import import_extra


class Split(NamedTuple):
    """Three disjoint sets of row numbers."""

    training: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def without(self, is_withheld: np.ndarray) -> "Split":
        """Return the same split, less the rows that the mask marks."""
        return Split(*(rows[~is_withheld[rows]] for rows in self))


def random_split(n_rows: int, validation_share: float, test_share: float, seed: int) -> Split:
    """Split as the paper does, with scikit-learn: the test rows first, and then the validation rows from the rest."""
    train_test_split = import_extra("sklearn.model_selection", "paper").train_test_split
    rest, test = train_test_split(np.arange(n_rows), test_size=test_share, random_state=seed)
    training, validation = train_test_split(rest, test_size=validation_share / (1 - test_share), random_state=seed)
    return Split(training, validation, test)
