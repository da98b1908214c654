"""How our ensemble sees a table's columns. It adds no information, but shows what descent is slow to find."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from hifrac.models.scaling import Scaling

LEAST_VARIANCE = 0.003
_LEVELS = np.linspace(0.001, 0.999, 200)


@dataclass(frozen=True)
class Encoding:
    """Three views of the columns, each fitted on training rows.

    Decorrelated, since colour and shape are small differences between nearly equal columns. As normal scores of
    their ranks, since errors have long tails. And whether each holds exactly its fill value, as a filled gap does.
    """

    scaling: Scaling
    whitening: np.ndarray
    quantiles: np.ndarray

    @classmethod
    def fit(cls, scaling: Scaling, features: np.ndarray) -> "Encoding":
        variances, directions = np.linalg.eigh(np.atleast_2d(np.cov(scaling.inputs(features).T)))
        whitening = (directions / np.sqrt(variances + LEAST_VARIANCE)) @ directions.T
        return cls(scaling, whitening, np.nanquantile(features, _LEVELS, axis=1).T)

    def inputs(self, features: np.ndarray) -> np.ndarray:
        """Network inputs (galaxies, inputs) from features (features, galaxies)."""
        ranks = [np.interp(row, knots, ndtri(_LEVELS)) for row, knots in zip(features, self.quantiles, strict=True)]
        views = [self.scaling.inputs(features) @ self.whitening, np.nan_to_num(ranks).T]
        if self.scaling.fill:
            views.append(np.array(self.scaling.fill, np.float32) == features.T)
        return np.hstack(views).astype(np.float32)
