"""Stage 2 of the population model: the teacher, which gives the HI mass of a galaxy whose features are all known.

The model
---------
For y = log M_HI and a complete vector of features x, each network of the teacher gives a mixture of Gaussians,

    p(y | x) = Σ_k w_k(x) N(y; μ_k, σ_k²),    μ_k = log M* + f_k,

where f_k is a mean gas fraction, log(M_HI/M*). All the weights w_k are outputs of the network. For k ≥ 1 so are the
widths and the gas fractions, each within bounds.

Component 0 is for gas-poor galaxies. Only the deepest limits reach it, so it has just three parameters, (a, b, ln σ_0):

    f_0 = a + b (log M* − 10.5) + c E.

E is the environment measure, and c is fixed, so that the mean falls in clusters. Last, every component is compressed to
stay under a greatest HI mass (`_saturate`).

The prior
---------
    (a, b, ln σ_0) = centre + errors × (ξ + δ),    δ ~ N(0, I).

The recipe gives the centre, the errors and c. δ is fitted. ξ is a fixed normal deviate that differs among the members,
so that they disagree by the prior's width wherever the data say nothing.

The loss
--------
No survey has every feature. So row i's missing features are imputed J times from the optical density, as x_ij, and the
row's distribution is the average over those imputations,

    p_i(y) = (1/J) Σ_j p(y − z_s | x_ij),

where z_s is the zero point of the row's survey. The networks never see which features a row lacked, so they cannot
tell its survey. With L_i the likelihood of the row's measurement or limit under p_i (`hifrac.models.likelihood`), each
network minimises

    (−Σ_i ln L_i + W |δ|² / 2) / (number of rows).

Weights are applied by repeating rows. W is the greatest weight of any survey, so that a galaxy of that survey counts as
one observation against the prior.

The members
-----------
Each member of the shipped model has its own group of teacher networks. A group has its own half of the galaxies, its
own weight for each survey, and its own ξ. Each of these choices is balanced across the members, so even a few members
average to the fit to everything, and their variance is that of refits to resampled data.
"""

import math
import threading
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy import special

from hifrac.fitting.loop import fit_network, predictive_mixture
from hifrac.fitting.optical_density import OpticalDensity
from hifrac.fitting.recipe import PopulationRecipe
from hifrac.fitting.sample import TrainingSample
from hifrac.galaxies.features import ENVIRONMENT
from hifrac.models.likelihood import HiOutcomes, log_likelihood
from hifrac.models.mixture import Mixture
from hifrac.models.mixture_math import Components
from hifrac.models.networks import MixtureEnsemble, Params, Scaling, smooth_ramp
from hifrac.progress import Advance, track
from hifrac.threads import in_threads

# A feature is used if at least this many optically selected galaxies have it.
FEWEST_GALAXIES_PER_FEATURE = 100
# A value whose error exceeds this many of its feature's standard deviations says too little, and counts as missing.
LARGEST_SCALED_ERROR = 1.0
# Below this mass the optical samples thin out, and only HI-selected galaxies show what dwarfs look like.
DWARF_LOG_MSTAR = 8.3
# The optical density is fitted to only some of the rows that weigh less than the inverse of this.
THINNING_FACTOR = 5

GAS_POOR_PIVOT_LOG_MSTAR = 10.5
N_GAS_POOR_PARAMETERS = 3
# This is the upper bound on a component's mean log(M_HI/M*). The recipe gives the lower one.
GREATEST_LOG_GAS_FRACTION = 2.5
# Saturation begins this far below the greatest HI mass.
SATURATION_WIDTH_DEX = 1.0
# The optimiser moves every parameter at about one pace, which would be too quick for a zero point in dex.
ZERO_POINT_UNIT_DEX = 0.3

# These are the keys of the teacher's own parameters. Each is named as a bias, which exempts it from weight decay.
GAS_POOR_PRIOR_KEY = "gas_poor.prior_bias"  # ξ, shaped (networks, 3)
GAS_POOR_FITTED_KEY = "gas_poor.bias"  # δ, shaped (networks, 3)
ZERO_POINTS_KEY = "survey.bias"  # shaped (networks, surveys)


@dataclass(frozen=True)
class TrainedTeacher:
    """The result of stages 1 and 2. The networks of each member are adjacent along the first axis of `params`."""

    scaling: Scaling
    density: OpticalDensity
    network: "TeacherNetwork"
    params: Params

    def distribution(self, scaled: np.ndarray) -> Mixture:
        """Return p(log M_HI | x) from every network, for complete standardised features (galaxies, features)."""
        return predictive_mixture(self.network, self.params, scaled)


def fit_teacher(sample: TrainingSample, recipe: PopulationRecipe, rng: np.random.Generator) -> TrainedTeacher:
    """Fit the optical density, and then a group of teacher networks for each member of the shipped model."""
    settings = recipe.teacher
    n_members = recipe.student.members
    scaling = _fit_scaling(sample)
    scaled, errors = standardise(sample, scaling)
    density = _fit_density(scaled, errors, galaxy_weights(sample, recipe, "optical"), recipe, rng)

    survey_names, survey_index = np.unique_inverse(sample.survey)
    network = _build_network(recipe, scaling, survey_names)
    member_network = replace(network, members=network.members // n_members)

    weights = galaxy_weights(sample, recipe, "hi")
    survey_factors = np.exp(settings.survey_weight_error * balanced_deviates(n_members, len(survey_names), rng))
    member_weights = weights * survey_factors[:, survey_index] * half_sample_weights(n_members, len(sample), rng)
    prior_deviates = balanced_deviates(n_members, N_GAS_POOR_PARAMETERS, rng)
    member_rngs = rng.spawn(n_members)

    def fit_member(member: int, after_epoch: Advance) -> Params:
        member_rng = member_rngs[member]
        rows = resample_rows(member_weights[member], round(weights.sum()), member_rng)
        imputed = density.impute(scaled[rows], errors[rows], settings.fillings, member_rng)
        start = member_network.init(member_rng, len(scaling.names))
        start[GAS_POOR_PRIOR_KEY][:] = prior_deviates[member]
        return fit_network(
            member_network,
            TeacherRows(imputed, sample[rows].outcomes, survey_index[rows]),
            schedule=settings.schedule,
            seed=recipe.seed + member,
            start=start,
            loss=teacher_loss,
            after_epoch=after_epoch,
        ).params

    member_params = _fit_in_threads(fit_member, n_members, settings.schedule.epochs)
    params = jax.tree.map(lambda *arrays: np.concatenate(arrays), *member_params)
    return TrainedTeacher(scaling, density, network, params)


# Preparing the galaxies


def _fit_scaling(sample: TrainingSample) -> Scaling:
    """Choose the model's features, and fit their standardisation.

    Rows of detections-only catalogues do not count towards a feature, since one that only detections have says nothing
    about the galaxies that were missed.
    """
    counts = np.isfinite(sample.values[:, ~sample.outcomes.truncated]).sum(axis=1)
    names = [name for name, count in zip(sample.names, counts, strict=True) if count >= FEWEST_GALAXIES_PER_FEATURE]
    return Scaling.fit(names, sample.with_features(names).values)


def standardise(sample: TrainingSample, scaling: Scaling) -> tuple[np.ndarray, np.ndarray]:
    """Return the standardised features and their errors, each shaped (galaxies, features).

    A value is NaN if it is missing, too noisy to learn from, or outside the range that `scaling` records.
    """
    sample = sample.with_features(scaling.names)
    values = sample.values.T
    errors = sample.errors.T / scaling.scale
    is_usable = (errors < LARGEST_SCALED_ERROR) & (values >= scaling.low) & (values <= scaling.high)
    return np.where(is_usable, (values - scaling.centre) / scaling.scale, np.nan), errors


def galaxy_weights(sample: TrainingSample, recipe: PopulationRecipe, purpose: Literal["optical", "hi"]) -> np.ndarray:
    """Return each galaxy's weight: its survey's in the recipe, plus up to 1 if it is an HI-selected dwarf."""
    survey_names, survey_index = np.unique_inverse(sample.survey)
    survey_weights = np.array([getattr(recipe.surveys[name], purpose) for name in survey_names])
    dwarf_weights = np.where(sample.outcomes.truncated, np.clip(DWARF_LOG_MSTAR - sample.log_mstar, 0, 1), 0)
    return survey_weights[survey_index] + dwarf_weights


def _fit_density(
    scaled: np.ndarray, errors: np.ndarray, weights: np.ndarray, recipe: PopulationRecipe, rng: np.random.Generator
) -> OpticalDensity:
    """Fit the optical density, after thinning the lightest rows for speed.

    Most HI-selected rows weigh too little to be worth their time. Such a row is kept with a chance in proportion to
    its weight, and then weighs more, so that its expected weight is unchanged.
    """
    is_kept = rng.random(len(weights)) < THINNING_FACTOR * weights
    return OpticalDensity.fit(
        scaled[is_kept],
        errors[is_kept],
        row_weights=np.maximum(weights[is_kept], 1 / THINNING_FACTOR),
        n_components=recipe.density.components,
        n_steps=recipe.density.steps,
        rng=rng,
    )


# The network and its loss


def _build_network(recipe: PopulationRecipe, scaling: Scaling, survey_names: np.ndarray) -> "TeacherNetwork":
    """Return the teacher's architecture and priors, for these features and surveys."""
    settings = recipe.teacher
    surveys = [recipe.surveys[name] for name in survey_names]
    return TeacherNetwork(
        **settings.network_keywords(),
        # The layers give gas fractions, so these are a typical log(M_HI/M*) and its spread.
        target_centre=-0.3,
        target_scale=0.7,
        sigma_range_dex=(0.08, 0.7),
        scaling=scaling,
        gas_poor_centre=(settings.gas_poor_mean, settings.gas_poor_slope, math.log(settings.gas_poor_sigma)),
        gas_poor_errors=settings.gas_poor_errors,
        gas_poor_environment_slope=settings.gas_poor_environment_slope,
        log_gas_fraction_range=(settings.least_gas_fraction, GREATEST_LOG_GAS_FRACTION),
        saturation_log_mhi=settings.saturation_log_mhi,
        greatest_survey_weight=max(survey.hi for survey in surveys),
        zero_point_weights=tuple(survey.zero_point for survey in surveys),
    )


@dataclass(frozen=True, kw_only=True)
class TeacherNetwork(MixtureEnsemble):
    """The model p(y | x) of this module's docstring. The inherited `members` counts its networks.

    Attributes
    ----------
    scaling
        The inputs' standardisation, from which log M* and the environment measure are recovered.
    gas_poor_centre, gas_poor_errors
        The means and standard deviations of the prior on (a, b, ln σ_0).
    gas_poor_environment_slope
        The slope c, in dex per unit of the environment measure.
    log_gas_fraction_range
        The bounds on f_k for k ≥ 1.
    saturation_log_mhi
        The greatest mean log M_HI of any component, or None for no bound.
    greatest_survey_weight
        W, which sets how much the prior weighs against the repeated rows.
    zero_point_weights
        Each survey's weight in the mean zero point, or None for a survey that gets no zero point.
    """

    kind: ClassVar[str] = "teacher"
    scaling: Scaling
    gas_poor_centre: tuple[float, float, float]
    gas_poor_errors: tuple[float, float, float]
    gas_poor_environment_slope: float
    log_gas_fraction_range: tuple[float, float]
    saturation_log_mhi: float | None
    greatest_survey_weight: float
    zero_point_weights: tuple[float | None, ...]

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        """Return random layers, with ξ, δ and the zero points all at zero."""
        return super().init(rng, n_inputs) | {
            GAS_POOR_PRIOR_KEY: np.zeros((self.members, N_GAS_POOR_PARAMETERS), np.float32),
            GAS_POOR_FITTED_KEY: np.zeros((self.members, N_GAS_POOR_PARAMETERS), np.float32),
            ZERO_POINTS_KEY: np.zeros((self.members, len(self.zero_point_weights)), np.float32),
        }

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        """Return ln w, μ and σ, each (networks, components, galaxies), for inputs shaped (galaxies, features)."""
        log_weights, unbounded_fractions, sigmas = super().prediction_pass(params, inputs)
        log_gas_fractions = _squash_into_range(unbounded_fractions, *self.log_gas_fraction_range)
        mass_input = self.scaling.names.index("log_mstar")
        log_mstar = self.scaling.centre[mass_input] + self.scaling.scale[mass_input] * inputs[:, mass_input]

        gas_poor_fraction, gas_poor_sigma = self._gas_poor_component(params, inputs, log_mstar)
        is_gas_poor = np.arange(self.components)[:, None] == 0
        means = log_mstar + jnp.where(is_gas_poor, gas_poor_fraction, log_gas_fractions)
        components = Components(log_weights, means, jnp.where(is_gas_poor, gas_poor_sigma, sigmas))
        if self.saturation_log_mhi is None:
            return components
        return _saturate(components, self.saturation_log_mhi, least_sigma_dex=self.sigma_range_dex[0])

    def training_pass(self, params: Params, inputs: jax.Array, key: jax.Array) -> Components:
        """Return the average over imputations, for inputs shaped (galaxies, imputations, features).

        That average is one mixture with the components of all the imputations, so each array is shaped
        (networks, components × imputations, galaxies).
        """
        n_galaxies, n_imputations, n_features = inputs.shape
        components = self.prediction_pass(params, inputs.swapaxes(0, 1).reshape(-1, n_features))
        log_weights, means, sigmas = (array.reshape(self.members, -1, n_galaxies) for array in components)
        return Components(log_weights - math.log(n_imputations), means, sigmas)

    def gas_poor_parameters(self, params: Params) -> tuple[jax.Array, jax.Array, jax.Array]:
        """Return the gas-poor component's mean a, slope b and width σ_0, each shaped (networks,)."""
        deviates = jax.lax.stop_gradient(params[GAS_POOR_PRIOR_KEY]) + params[GAS_POOR_FITTED_KEY]
        mean, slope, ln_sigma = (jnp.array(self.gas_poor_centre) + jnp.array(self.gas_poor_errors) * deviates).T
        return mean, slope, jnp.exp(ln_sigma)

    def _gas_poor_component(
        self, params: Params, inputs: jax.Array, log_mstar: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """Return f_0, shaped (networks, 1, galaxies), and σ_0, shaped (networks, 1, 1)."""
        mean, slope, sigma = (values[:, None, None] for values in self.gas_poor_parameters(params))
        if ENVIRONMENT in self.scaling.names:
            # This adds c E, where E = centre + scale × the standardised input.
            index = self.scaling.names.index(ENVIRONMENT)
            shift_dex = self.gas_poor_environment_slope * self.scaling.centre[index]
            dex_per_input = self.gas_poor_environment_slope * self.scaling.scale[index]
            mean = mean + shift_dex + dex_per_input * inputs[:, index]
        return mean + slope * (log_mstar - GAS_POOR_PIVOT_LOG_MSTAR), sigma

    def zero_points_dex(self, params: Params) -> jax.Array:
        """Return z_s, how much more HI each survey finds than the teacher predicts, shaped (networks, surveys).

        Their mean, with `zero_point_weights`, is held at zero, and this defines the model's mass scale.
        """
        weights = np.array(self.zero_point_weights, np.float32)  # None becomes NaN.
        normalised_weights = np.nan_to_num(weights) / (np.nansum(weights) or 1)
        offsets = ZERO_POINT_UNIT_DEX * params[ZERO_POINTS_KEY]
        return jnp.where(np.isnan(weights), 0, offsets - (offsets @ normalised_weights)[:, None])

    def penalty(self, params: Params, n_rows: int) -> jax.Array:
        """Return the gas-poor prior's term in the loss, W |δ|² / (2 n_rows), averaged over the networks."""
        return self.greatest_survey_weight / n_rows * (params[GAS_POOR_FITTED_KEY] ** 2).sum(axis=1).mean() / 2


def _squash_into_range(values: jax.Array, low: float, high: float) -> jax.Array:
    """Map any value into (low, high) with a tanh, which takes zero to the middle with a slope of 1."""
    return (high + low) / 2 + (high - low) / 2 * jnp.tanh(values * 2 / (high - low))


def _saturate(components: Components, greatest_log_mhi: float, least_sigma_dex: float) -> Components:
    """Compress the components under a greatest mass, since the HI mass function falls faster than a Gaussian's tail.

    Let S(y) be min(y, greatest), with its corner rounded within SATURATION_WIDTH_DEX. It moves each component's mean,
    and the point two widths above the mean:

        μ′ = S(μ),    σ′ = max((S(μ + 2σ) − S(μ)) / 2, least σ).
    """

    def soft_minimum(log_mhi: jax.Array) -> jax.Array:
        headroom = (greatest_log_mhi - log_mhi) / SATURATION_WIDTH_DEX
        return greatest_log_mhi - SATURATION_WIDTH_DEX * smooth_ramp(headroom)

    means = soft_minimum(components.means)
    upper_points = soft_minimum(components.means + 2 * components.sigmas)
    return Components(components.log_weights, means, jnp.maximum((upper_points - means) / 2, least_sigma_dex))


class TeacherRows(NamedTuple):
    """Standardised features, shaped (rows, imputations, features), with each row's HI outcome and survey number."""

    inputs: Any
    outcomes: HiOutcomes
    survey_index: Any


def teacher_loss(network: TeacherNetwork, params: Params, batch: TeacherRows, key: jax.Array) -> jax.Array:
    """Return the mean of −ln L_i over rows and networks, with each row's prediction moved to its survey's zero point.

    Surveys that disagree would otherwise widen every interval, and bend the relations where their galaxies differ.
    """
    log_weights, means, sigmas = network.training_pass(params, batch.inputs, key)
    n_surveys = len(network.zero_point_weights)
    shift_dex = network.zero_points_dex(params) @ jax.nn.one_hot(batch.survey_index, n_surveys, axis=0)
    return -log_likelihood(Components(log_weights, means + shift_dex[:, None], sigmas), batch.outcomes).mean()


# What sets the members apart


def balanced_deviates(n_members: int, n_quantities: int, rng: np.random.Generator) -> np.ndarray:
    """Return normal deviates, shaped (members, quantities), with a mean of exactly 0 and a variance of 1 over members.

    They are evenly spaced quantiles, shuffled afresh for each quantity. A single member gets zero.
    """
    quantiles = special.ndtri((np.arange(n_members) + 0.5) / n_members)
    return rng.permuted(np.tile(quantiles / (quantiles.std() or 1), (n_quantities, 1)), axis=1).T


def half_sample_weights(n_members: int, n_galaxies: int, rng: np.random.Generator) -> np.ndarray:
    """Return weights, shaped (members, galaxies), that give each galaxy to a random half of the members, twice over.

    Like a bootstrap's weights, they have a mean of 1 and, for an even number of members, a variance of 1.
    """
    takes_galaxy = np.arange(n_members) % 2 == 0
    return rng.permuted(np.tile(takes_galaxy / takes_galaxy.mean(), (n_galaxies, 1)), axis=1).T


def resample_rows(weights: np.ndarray, n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """Return `n_rows` row numbers, each in proportion to its weight, rounded up or down (systematic resampling)."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(n_rows) + rng.random()) / n_rows * edges[-1])


def _fit_in_threads(fit_member: Callable[[int, Advance], Params], n_members: int, n_epochs: int) -> list[Params]:
    """Call `fit_member(member, after_epoch)` for the members in parallel, under one progress display.

    After an error or Ctrl-C, the fits that are still running stop at the end of their epoch.
    """
    is_cancelled = threading.Event()
    with track("Fitting the surveys", n_members * n_epochs) as advance:

        def after_epoch(n_finished: float) -> None:
            if is_cancelled.is_set():
                raise CancelledError
            advance(n_finished)

        try:
            return list(in_threads(lambda member: fit_member(member, after_epoch), range(n_members)))
        finally:
            is_cancelled.set()
