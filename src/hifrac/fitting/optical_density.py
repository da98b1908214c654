"""Stage 1 of the population model: the joint distribution of the optical features.

A galaxy's standardised features x follow a mixture of Gaussians,

    p(x) = Σ_k π_k N(x; m_k, C_k).

A catalogue gives only a subset o of them, with noise: x̂_o = x_o + ε, where ε ~ N(0, N) and N is diagonal. With the
precision P_k = (C_k[o, o] + N)⁻¹, the true features are again a mixture, p(x | x̂_o) = Σ_k r_k N(x; b_k, B_k), where

    r_k ∝ π_k N(x̂_o; m_k[o], P_k⁻¹)                  (the responsibilities)
    b_k = m_k + C_k[:, o] P_k (x̂_o − m_k[o])
    B_k = C_k − C_k[:, o] P_k C_k[o, :].

`OpticalDensity.fit` finds π, m and C by expectation-maximisation (EM), and `OpticalDensity.impute` draws from
p(x | x̂_o), which is how the later stages impute missing features.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

# No eigenvalue of a covariance falls below this, so nearly redundant features, such as g−r and g−i, stay invertible.
VARIANCE_FLOOR = 2e-3
# Each component's covariance is pulled towards the pooled one, as if by this many rows.
PRIOR_ROWS = 30.0
# An error below this fraction of its feature's standard deviation is taken as zero.
NEGLIGIBLE_ERROR = 0.35
# The fit skips a pattern that fewer than one row in this many has: it costs as much time as a common one, for little.
RARE_PATTERN_ONE_IN = 2000
# Few galaxies tie some pairs of features together, and those covariances settle slowly. So one Gaussian is fitted
# first, with this many times as many steps as the mixture gets.
SINGLE_GAUSSIAN_STEP_FACTOR = 3


class _Pattern(NamedTuple):
    """Rows that have the same features, with about the same errors. The last two fields are shaped (features,)."""

    rows: np.ndarray
    is_observed: np.ndarray
    noise_variance: np.ndarray


class _Conditional(NamedTuple):
    """The distribution p(x | x̂_o) for the rows of one pattern."""

    responsibilities: np.ndarray  # r, shaped (components, rows)
    means: np.ndarray  # b, shaped (components, rows, features)
    covariances: np.ndarray  # B, shaped (components, features, features), which all the rows share


@dataclass(frozen=True)
class OpticalDensity:
    """A Gaussian mixture over the standardised features.

    Its methods take standardised features, `scaled`, and their `errors` in the same units. Both are shaped
    (rows, features), and a missing value is NaN.
    """

    weights: np.ndarray  # π, shaped (components,)
    means: np.ndarray  # m, shaped (components, features)
    covariances: np.ndarray  # C, shaped (components, features, features)

    @classmethod
    def fit(
        cls,
        scaled: np.ndarray,
        errors: np.ndarray,
        row_weights: np.ndarray,
        n_components: int,
        n_steps: int,
        rng: np.random.Generator,
    ) -> "OpticalDensity":
        """Fit the mixture to weighted rows, with `n_steps` steps of EM."""
        scaled = scaled.astype(float)
        n_rows, n_features = scaled.shape
        fewest_rows = n_rows // RARE_PATTERN_ONE_IN
        patterns = [pattern for pattern in _group_by_pattern(scaled, errors) if len(pattern.rows) >= fewest_rows]

        gaussian = cls(weights=np.ones(1), means=np.zeros((1, n_features)), covariances=np.eye(n_features)[None])
        for _ in range(SINGLE_GAUSSIAN_STEP_FACTOR * n_steps):
            gaussian = gaussian._em_step(scaled, row_weights, patterns)

        # Each component starts as that Gaussian, centred halfway to a random galaxy, whose outlying values are clipped.
        rows = rng.choice(n_rows, n_components, p=row_weights / row_weights.sum())
        galaxies = gaussian.impute(scaled[rows], errors[rows], 1, rng)[:, 0]
        density = cls(
            weights=np.full(n_components, 1 / n_components),
            means=0.5 * galaxies.clip(-2, 2).astype(float),
            covariances=gaussian.covariances.repeat(n_components, axis=0),
        )
        for _ in range(n_steps):
            density = density._em_step(scaled, row_weights, patterns)
        return density

    def impute(self, scaled: np.ndarray, errors: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
        """Draw each row's missing and noisy features from p(x | x̂_o), and return (rows, draws, features).

        Features with negligible errors keep their values. So that a few draws represent a row well, the choice of
        component is stratified, and the Gaussian deviates come in pairs of opposite sign.
        """
        draws = np.repeat(scaled[:, None].astype(np.float32), n_draws, axis=1)
        for pattern in _group_by_pattern(scaled, errors):
            n_rows = len(pattern.rows)
            to_draw = np.flatnonzero(~pattern.is_observed | (pattern.noise_variance > 0))
            conditional = self._condition(scaled, pattern)

            quantiles = (np.arange(n_draws) + rng.random((n_rows, n_draws))) / n_draws
            component_edges = np.cumsum(conditional.responsibilities, axis=0)[:-1, :, None]
            component_of_draw = (quantiles > component_edges).sum(axis=0)
            deviates = rng.standard_normal((n_rows, n_draws, len(to_draw)))
            deviates[:, 1::2] = -deviates[:, :-1:2]

            cholesky_factors = np.linalg.cholesky(conditional.covariances[:, to_draw][:, :, to_draw])
            for component, cholesky in enumerate(cholesky_factors):
                row, draw = np.nonzero(component_of_draw == component)
                values = conditional.means[component][row][:, to_draw] + deviates[row, draw] @ cholesky.T
                draws[pattern.rows[row, None], draw[:, None], to_draw] = values
        return draws

    def _condition(self, scaled: np.ndarray, pattern: _Pattern) -> _Conditional:
        """Return r, b and B of the module's equations, for the rows of one pattern."""
        observed = pattern.is_observed
        cross_covariance = self.covariances[:, :, observed]  # C[:, o]
        precision = np.linalg.inv(cross_covariance[:, observed] + np.diag(pattern.noise_variance[observed]))
        residuals = scaled[np.ix_(pattern.rows, observed)] - self.means[:, None, observed]
        weighted_residuals = residuals @ precision

        log_normalisation = np.log(self.weights) + np.linalg.slogdet(precision)[1] / 2
        chi_squared = np.einsum("knf,knf->kn", weighted_residuals, residuals)
        log_joint = log_normalisation[:, None] - chi_squared / 2
        joint = np.exp(log_joint - log_joint.max(axis=0))
        return _Conditional(
            responsibilities=joint / joint.sum(axis=0),
            means=self.means[:, None] + weighted_residuals @ cross_covariance.mT,
            covariances=self.covariances - cross_covariance @ precision @ cross_covariance.mT,
        )

    def _em_step(self, scaled: np.ndarray, row_weights: np.ndarray, patterns: list[_Pattern]) -> "OpticalDensity":
        """Return the mixture after one step of EM. With sums over the rows i, which have weights w_i,

            n_k = Σ w_i r_ik,    π_k ∝ n_k,    m_k = Σ w_i r_ik b_ik / n_k
            S_k = Σ w_i r_ik (b_ik b_ikᵀ + B_ik) − n_k m_k m_kᵀ
            C_k = (S_k + PRIOR_ROWS × Σ_k S_k / Σ_k n_k) / (n_k + PRIOR_ROWS).

        The eigenvalues of C_k are then raised to VARIANCE_FLOOR.
        """
        counts = np.zeros_like(self.weights)
        first_moments = np.zeros_like(self.means)
        second_moments = np.zeros_like(self.covariances)
        for pattern in patterns:
            responsibilities, row_means, row_covariance = self._condition(scaled, pattern)
            weights = responsibilities * row_weights[pattern.rows]
            pattern_counts = weights.sum(axis=1)
            outer_products = (weights[..., None] * row_means).mT @ row_means
            counts += pattern_counts
            first_moments += (weights[:, None] @ row_means)[:, 0]
            second_moments += outer_products + pattern_counts[:, None, None] * row_covariance
        counts += 1e-9  # A component may have lost all its rows.

        means = first_moments / counts[:, None]
        scatter = second_moments - first_moments[:, :, None] * means[:, None]
        pooled_covariance = scatter.sum(axis=0) / counts.sum()
        covariances = (scatter + PRIOR_ROWS * pooled_covariance) / (counts + PRIOR_ROWS)[:, None, None]
        eigenvalues, eigenvectors = np.linalg.eigh(covariances)
        covariances = eigenvectors * np.maximum(eigenvalues, VARIANCE_FLOOR)[:, None] @ eigenvectors.mT
        return OpticalDensity(weights=counts / counts.sum(), means=means, covariances=covariances)


def _group_by_pattern(scaled: np.ndarray, errors: np.ndarray) -> Iterator[_Pattern]:
    """Group the rows by which features are missing, exact or noisy, so that a group needs only one matrix inverse.

    A noisy feature takes the mean variance of its group's rows.
    """
    is_observed = np.isfinite(scaled)
    is_noisy = is_observed & (errors > NEGLIGIBLE_ERROR)
    # A row's code has a digit in base 3 for each feature: 0 if it is missing, 1 if exact, and 2 if noisy.
    codes = (is_observed.astype(int) + is_noisy) @ 3 ** np.arange(scaled.shape[1])
    order = np.argsort(codes, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        noise_variance = np.where(is_noisy[rows[0]], np.mean(errors[rows] ** 2, axis=0), 0)
        yield _Pattern(rows, is_observed[rows[0]], noise_variance)
