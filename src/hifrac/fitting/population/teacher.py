"""The HI mass of a galaxy whose features are all known, learnt from galaxies whose features are not.

A training row's gaps are filled several times from the optical density, and its likelihood is the average
over those fillings. The networks never see which features a row lacked, so they cannot tell its survey.
"""

import math
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.models.ensemble import MixtureEnsemble, smooth_ramp
from hifrac.models.kernels import Components
from hifrac.models.likelihood import HiOutcomes, log_likelihood
from hifrac.models.network import Params

GAS_POOR_PIVOT_LOG_MSTAR = 10.5
SATURATION_WIDTH_DEX = 1.0
# These are named as biases, so that they do not decay. The first two are in standard deviations of the prior.
GAS_POOR_PRIOR, GAS_POOR_FITTED, ZERO_POINTS = "gas_poor.prior_bias", "gas_poor.bias", "survey.bias"
# The optimiser moves every parameter at about one pace, which is too quick for a zero point.
ZERO_POINT_UNIT_DEX = 0.3


class TeacherRows(NamedTuple):
    """`inputs` is (rows, fillings, features), and `survey` numbers each row's survey."""

    inputs: Any
    seen: HiOutcomes
    survey: Any


def _saturated(log_mhi: jax.Array, greatest: float) -> jax.Array:
    return greatest - SATURATION_WIDTH_DEX * smooth_ramp((greatest - log_mhi) / SATURATION_WIDTH_DEX)


@dataclass(frozen=True, kw_only=True)
class Teacher(MixtureEnsemble):
    """Predicts the gas fraction, and adds the stellar mass: input `mass_input`, times `mass_scale`, plus `mass_centre`.

    The first component is the gas-poor one. Only the deepest limits reach it, so it has three parameters and a normal
    prior on each: its mean log(M_HI/M*) at the pivot, that mean's slope with log M*, and the logarithm of its width.
    Its mean also falls in clusters, by a fixed amount. The others' means lie in `gas_fraction_range`.

    The HI mass function falls faster at its top than a Gaussian tail does. So within SATURATION_WIDTH_DEX of
    `saturation_log_mhi`, each component's mean, and the point two widths above it, bend to stay under that mass.
    """

    kind: ClassVar[str] = "teacher"
    mass_input: int
    mass_centre: float
    mass_scale: float
    gas_poor: tuple[float, float, float]
    gas_poor_errors: tuple[float, float, float]
    stripping: tuple[int, float, float] | None  # the environment's input, and that mean's shift: constant and slope
    gas_fraction_range: tuple[float, float]
    saturation_log_mhi: float | None
    rows_per_galaxy: float  # in the most trusted survey, which sets how much the prior weighs
    zero_point_weights: tuple[float | None, ...]  # by survey; None where it gets no offset

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        sizes = {GAS_POOR_PRIOR: 3, GAS_POOR_FITTED: 3, ZERO_POINTS: len(self.zero_point_weights)}
        return super().init(rng, n_inputs) | {k: np.zeros((self.members, n), np.float32) for k, n in sizes.items()}

    def gas_poor_shape(self, params: Params) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Each member's mean, slope and width."""
        deviates = jax.lax.stop_gradient(params[GAS_POOR_PRIOR]) + params[GAS_POOR_FITTED]
        mean, slope, log_width = (jnp.array(self.gas_poor) + jnp.array(self.gas_poor_errors) * deviates).T
        return mean, slope, jnp.exp(log_width)

    def zero_points_dex(self, params: Params) -> jax.Array:
        """How much more HI each survey finds than the teacher predicts, shaped (members, surveys)."""
        weights = np.array(self.zero_point_weights, np.float32)
        offsets, shares = ZERO_POINT_UNIT_DEX * params[ZERO_POINTS], np.nan_to_num(weights) / (np.nansum(weights) or 1)
        return jnp.where(np.isnan(weights), 0, offsets - (offsets @ shares)[:, None])

    def penalty(self, params: Params, n_rows: int) -> jax.Array:
        return self.rows_per_galaxy / n_rows * (params[GAS_POOR_FITTED] ** 2).sum(axis=1).mean() / 2

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        log_weights, offsets, sigmas = super().prediction_pass(params, inputs)
        low, high = self.gas_fraction_range
        gas_fractions = (high + low) / 2 + (high - low) / 2 * jnp.tanh(offsets * 2 / (high - low))
        is_gas_poor = np.arange(self.components)[:, None] == 0
        log_mstar = self.mass_centre + self.mass_scale * inputs[:, self.mass_input]
        mean, slope, width = (part[:, None, None] for part in self.gas_poor_shape(params))
        if self.stripping:
            environment_input, shift_dex, dex_per_input = self.stripping
            mean = mean + shift_dex + dex_per_input * inputs[:, environment_input]
        gas_fractions = jnp.where(is_gas_poor, mean + slope * (log_mstar - GAS_POOR_PIVOT_LOG_MSTAR), gas_fractions)
        means, sigmas = log_mstar + gas_fractions, jnp.where(is_gas_poor, width, sigmas)
        if (greatest := self.saturation_log_mhi) is None:
            return Components(log_weights, means, sigmas)
        middle, upper = _saturated(means, greatest), _saturated(means + 2 * sigmas, greatest)
        return Components(log_weights, middle, jnp.maximum((upper - middle) / 2, self.sigma_range_dex[0]))

    def training_pass(self, params: Params, inputs: jax.Array, key: jax.Array) -> Components:
        """For inputs shaped (galaxies, fillings, features). Each filling adds its components to the mixture."""
        n_rows, n_fillings, n_features = inputs.shape
        each = self.prediction_pass(params, inputs.swapaxes(0, 1).reshape(-1, n_features))
        log_weights, means, sigmas = (part.reshape(self.members, -1, n_rows) for part in each)
        return Components(log_weights - math.log(n_fillings), means, sigmas)


def teacher_loss(network: Teacher, params: Params, batch: TeacherRows, key: jax.Array) -> jax.Array:
    """The NLL, with each row's prediction moved to its survey's zero point.

    Surveys that disagree would otherwise widen every interval, and bend the relations where their galaxies differ.
    """
    log_weights, means, sigmas = network.training_pass(params, batch.inputs, key)
    shift = network.zero_points_dex(params) @ jax.nn.one_hot(batch.survey, len(network.zero_point_weights), axis=0)
    return -log_likelihood(Components(log_weights, means + shift[:, None], sigmas), batch.seen).mean()
