"""Fit hifrac's ensemble of mixture networks through scikit-learn's interface. This needs the extra "sklearn"."""

import math
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hifrac.errors import import_extra
from hifrac.fitting.direct_fits import PRIOR_WIDTH, fit_ensemble, pad_row_numbers
from hifrac.fitting.loop import TrainingRows, predictive_mixture
from hifrac.models.likelihood import outcomes
from hifrac.models.mixture import Mixture
from hifrac.models.networks import MixtureEnsemble, Scaling

base = import_extra("sklearn.base", "sklearn")
validation = import_extra("sklearn.utils.validation", "sklearn")

# Tables are padded to multiples of this width, so that a search over feature sets seldom compiles.
INPUT_MULTIPLE = 32


class MixtureRegressor(base.RegressorMixin, base.BaseEstimator):  # type: ignore[name-defined]
    """An ensemble of mixture density networks, for any numeric features, with NaN for gaps and with upper limits.

    The columns of X are taken as they stand: nothing is derived from them, and they are not audited.

    Parameters
    ----------
    members : int
        The number of networks.
    hidden : tuple of int
        The widths of each one's hidden layers.
    components : int
        The number of Gaussians that each gives.
    prior_width : float
        The standard deviation of the prior on each weight. A smaller one gives a smoother fit.
    steps : int
        The number of batches, for up to 4,096 rows. Beyond that, it grows as the square root of the number of rows.
    random_state : int, RandomState or None
        The source of randomness.

    Examples
    --------
    >>> X = np.linspace(8, 11, 200)[:, None]
    >>> mean, std = MixtureRegressor(steps=20).fit(X, 0.5 * X[:, 0] + 4.5).predict(X, return_std=True)
    """

    def __init__(
        self,
        members: int = 4,
        hidden: tuple[int, ...] = (32, 32),
        components: int = 2,
        prior_width: float = PRIOR_WIDTH,
        steps: int = 400,
        random_state: Any = 0,
    ) -> None:
        self.members = members
        self.hidden = hidden
        self.components = components
        self.prior_width = prior_width
        self.steps = steps
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: ArrayLike, is_limit: ArrayLike | None = None) -> Self:
        """Fit to measurements and upper limits, and return the estimator.

        Parameters
        ----------
        X : array_like
            Shaped (rows, features).
        y : array_like
            Each row's measurement or upper limit.
        is_limit : array_like of bool, optional
            The rows whose `y` is an upper limit.
        """
        for name, value in ("members", self.members), ("components", self.components), ("steps", self.steps):
            validation.check_scalar(value, name, Integral, min_val=1)
        validation.check_scalar(self.prior_width, "prior_width", Real, min_val=0, include_boundaries="neither")
        X, y = validation.validate_data(self, X, y, y_numeric=True, ensure_all_finite="allow-nan", ensure_min_samples=2)
        target = np.asarray(y, float)
        is_censored = np.zeros(len(X), bool) if is_limit is None else validation.column_or_1d(is_limit).astype(bool)
        validation.check_consistent_length(X, is_censored)
        if is_censored.all():
            raise ValueError("Every row is an upper limit, so nothing fixes the level of y.")
        seed = int(validation.check_random_state(self.random_state).randint(2**31))

        self.used_ = np.flatnonzero(np.isfinite(X).any(axis=0))  # A column with no values is left out.
        self.scaling_ = Scaling.fit([f"x{index}" for index in self.used_], X[:, self.used_].T)
        # The network learns y in standard units, so that its range of widths suits any quantity.
        self.target_centre_ = float(target.mean())
        self.target_scale_ = float(target.std()) or 1.0
        self.network_ = MixtureEnsemble(
            members=self.members,
            hidden=tuple(self.hidden),
            components=self.components,
            target_centre=0.0,
            target_scale=1.0,
            sigma_range_dex=(0.02, 2.0),
        )
        padded_rows, weights = pad_row_numbers(len(X), len(X))
        scaled = (target[padded_rows] - self.target_centre_) / self.target_scale_
        observed = outcomes(np.where(is_censored[padded_rows], np.nan, scaled), threshold=scaled)
        rows = TrainingRows(self._inputs(X[padded_rows]), observed, weights)
        self.params_ = fit_ensemble(self.network_, rows, len(X), seed, self.prior_width, self.steps)
        return self

    def _inputs(self, X: np.ndarray) -> np.ndarray:
        inputs = self.scaling_.inputs(X[:, self.used_].T.astype(float))
        width = INPUT_MULTIPLE * math.ceil(inputs.shape[1] / INPUT_MULTIPLE)
        return np.pad(inputs, ((0, 0), (0, width - inputs.shape[1])))

    def distribution(self, X: Any) -> Mixture:
        """Return each row's distribution of y, as a `Mixture`.

        Parameters
        ----------
        X : array_like
            Shaped (rows, features).
        """
        validation.check_is_fitted(self)
        X = validation.validate_data(self, X, reset=False, ensure_all_finite="allow-nan")
        scaled = predictive_mixture(self.network_, self.params_, self._inputs(X))
        means = self.target_centre_ + self.target_scale_ * scaled.means
        return Mixture(scaled.weights, means, self.target_scale_ * scaled.sigmas)

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """Return each row's mean.

        Parameters
        ----------
        X : array_like
            Shaped (rows, features).
        return_std : bool
            Whether to return the standard deviation too.
        """
        mixture = self.distribution(X)
        return (mixture.mean(), mixture.std()) if return_std else mixture.mean()
