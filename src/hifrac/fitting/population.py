"""Fit the population model, which gives p(log M_HI | any subset of the features) for optically selected galaxies.

No survey has every feature, and which ones a row lacks tells its survey. A network that saw those gaps would learn each
survey's offsets, and pass them to any user whose columns looked alike. So the fit has three stages.

1. The optical density, p(x), is the joint distribution of the complete features x (`hifrac.fitting.optical_density`).
2. The teacher gives p(y | x), for y = log M_HI and complete features (`hifrac.fitting.teacher`). It is the only stage
   that is fitted to HI data, and it holds the prior for gas-poor galaxies.
3. The student is the small network that ships. This module distils it from the other two.

Distillation
------------
A mock row starts as a training galaxy, completed with a draw x from the optical density. It is then degraded into x̃,
the inputs that a user's catalogue might give (`hifrac.fitting.mock_catalogues`). The student has a head q_m(y | x̃) for
each member m, and a domain score s(x̃). It minimises

    cross-entropy + MEMBER_OFFSET_LOSS_WEIGHT × member-offset loss
                  + DOMAIN_LOSS_WEIGHT × domain loss + REDDENING_PRIOR_WEIGHT × reddening penalty,

and the function that computes each term gives its equation. The cross-entropy is least at

    q_m(y | x̃) = ∫ p_m(y | x) p(x | x̃) dx,

where p_m is the mean of member m's teachers. So the student learns to marginalise over whatever a catalogue lacks or
measures badly.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.fitting.loop import fit_network
from hifrac.fitting.mock_catalogues import CORRUPTED_FRACTION, degrade_galaxies
from hifrac.fitting.recipe import PopulationRecipe
from hifrac.fitting.sample import TrainingSample, detection_floor
from hifrac.fitting.teacher import TrainedTeacher, fit_teacher, galaxy_weights, standardise
from hifrac.galaxies.bands import COLOURS
from hifrac.galaxies.k_correction import colour_at
from hifrac.galaxies.photometry import photometric_log_mstar
from hifrac.models.likelihood import HiOutcomes, log_likelihood
from hifrac.models.mixture import Mixture
from hifrac.models.mixture_math import Components, mixture_moments
from hifrac.models.model_file import ModelFile
from hifrac.models.networks import Params, PopulationNetwork, Scaling
from hifrac.threads import in_threads

# The mock catalogue is made in this many chunks, to bound the memory.
N_MOCK_CHUNKS = 10
# In the cross-entropy a corrupted row weighs only this much, so that gross errors count as about 1% of a catalogue.
CORRUPTED_ROW_WEIGHT = 0.06

MEMBER_OFFSET_LOSS_WEIGHT = 2.0
DOMAIN_LOSS_WEIGHT = 0.15
REDDENING_PRIOR_WEIGHT = 5.0

# The heads' shared layers smooth away about a quarter of a small offset between members. So the offsets are enlarged
# by this fraction, but their standard deviation by no more than this many dex.
OFFSET_BOOST = 0.3
LARGEST_OFFSET_BOOST_DEX = 0.02

# The reddening prior compares two galaxies that differ by this much in g−r.
REDDENING_STEP_MAG = 0.04
# The bluer of the two lies a random number of such steps, in this range, from a mock row.
REDDENING_START_STEPS = (-6, 1)
# It uses one row of a batch in this many, since each costs two more passes through the network.
REDDENING_ROWS_ONE_IN = 10


def fit_population(sample: TrainingSample, recipe: PopulationRecipe) -> ModelFile:
    """Run all three stages, and return the model that ships."""
    rng = np.random.default_rng(recipe.seed)
    teacher = fit_teacher(sample, recipe, rng)
    return distil(teacher, sample, recipe, rng)


def distil(
    teacher: TrainedTeacher, sample: TrainingSample, recipe: PopulationRecipe, rng: np.random.Generator
) -> ModelFile:
    """Fit the student to the teacher's predictions for a mock catalogue, which is drawn from `sample`."""
    settings = recipe.student
    chunks = in_threads(partial(_draw_mock_chunk, teacher, sample, recipe), rng.spawn(N_MOCK_CHUNKS))
    mock_rows = jax.tree.map(lambda *arrays: np.concatenate(arrays), *chunks)
    student = PopulationNetwork(
        **settings.network_keywords(), target_centre=9.2, target_scale=0.7, sigma_range_dex=(0.05, 1.4)
    )
    result = fit_network(
        student,
        mock_rows,
        schedule=settings.schedule,
        seed=recipe.seed,
        loss=partial(distillation_loss, reddening_step=_reddening_step(teacher.scaling)),
        description="Distilling",
    )
    return ModelFile(
        name=recipe.name,
        network=student,
        scaling=teacher.scaling,
        params=result.params,
        calibration=recipe.calibration,
        detection_floor=detection_floor(sample),
    )


# The mock catalogue


class MockRows(NamedTuple):
    """Rows of the mock catalogue, with the targets that the teacher gives for them.

    Attributes
    ----------
    inputs
        The student's inputs x̃, shaped (rows, inputs).
    log_mhi, weights
        One draw y_mk from each component k of one of member m's teachers, and its weight w_mk. Both are shaped
        (rows, members, teacher's components).
    member_offsets_dex
        d_m, how far the mean log M_HI of each member's teachers lies from that of all, shaped (rows, members).
    is_corrupted
        Which rows were given gross errors, shaped (rows,).
    """

    inputs: Any
    log_mhi: Any
    weights: Any
    member_offsets_dex: Any
    is_corrupted: Any


def _draw_mock_chunk(
    teacher: TrainedTeacher, sample: TrainingSample, recipe: PopulationRecipe, rng: np.random.Generator
) -> MockRows:
    """Draw one chunk of the mock catalogue, in which training galaxies recur in proportion to their optical weights."""
    n_members = recipe.student.members
    weights = galaxy_weights(sample, recipe, "optical")
    rows = rng.choice(len(sample), recipe.student.rows // N_MOCK_CHUNKS, p=weights / weights.sum())
    scaled, errors = standardise(sample[rows], teacher.scaling)
    completed = teacher.density.impute(scaled, errors, 1, rng)[:, 0]
    prediction = teacher.distribution(completed)

    inputs, is_corrupted = degrade_galaxies(completed.T, np.isfinite(scaled.T), teacher.scaling, rng)
    log_mhi, component_weights = _draw_masses(prediction, n_members, rng)
    row_weights = np.where(is_corrupted, CORRUPTED_ROW_WEIGHT, 1)
    return MockRows(
        inputs=inputs,
        log_mhi=log_mhi.astype(np.float32),
        weights=(component_weights * row_weights[:, None, None]).astype(np.float32),
        member_offsets_dex=_member_offsets_dex(prediction, n_members),
        is_corrupted=is_corrupted,
    )


def _draw_masses(prediction: Mixture, n_members: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Pick one teacher of each member for each row, and draw a log M_HI from each of that teacher's components.

    Return the draws and the components' weights, each shaped (rows, members, components). All members get the same
    normal deviates, so that their heads differ as their teachers do, and not by chance.
    """
    n_rows, n_teachers, n_components = prediction.means.shape
    teachers_per_member = n_teachers // n_members
    first_teachers = teachers_per_member * np.arange(n_members)
    teachers = first_teachers + rng.integers(teachers_per_member, size=(n_rows, n_members))
    rows = np.arange(n_rows)[:, None]
    deviates = rng.standard_normal((n_rows, 1, n_components))
    log_mhi = prediction.means[rows, teachers] + prediction.sigmas[rows, teachers] * deviates
    return log_mhi, prediction.weights[rows, teachers]


def _member_offsets_dex(prediction: Mixture, n_members: int) -> np.ndarray:
    """Return d_m, shaped (rows, members): each member's mean log M_HI less the mean of all, boosted a little."""
    teacher_means = (prediction.weights * prediction.means).sum(axis=2)
    member_means = teacher_means.reshape(len(prediction), n_members, -1).mean(axis=2)
    offsets = (member_means - member_means.mean(axis=1, keepdims=True)).astype(np.float32)
    # A row's members share one factor, so that their offsets still sum to zero.
    boost = np.minimum(OFFSET_BOOST, LARGEST_OFFSET_BOOST_DEX / (offsets.std(axis=1, keepdims=True) + 1e-6))
    return offsets * (1 + boost)


# The student's loss


def distillation_loss(
    network: PopulationNetwork, params: Params, batch: MockRows, key: jax.Array, *, reddening_step: np.ndarray
) -> jax.Array:
    """Return the student's loss for a batch: the weighted sum of the four terms below."""
    components, domain_scores = network.heads(params, batch.inputs)
    return (
        _cross_entropy(components, batch)
        + MEMBER_OFFSET_LOSS_WEIGHT * _member_offset_loss(components, batch)
        + DOMAIN_LOSS_WEIGHT * _domain_loss(domain_scores, batch.is_corrupted)
        + REDDENING_PRIOR_WEIGHT * _reddening_penalty(network, params, batch.inputs, reddening_step, key)
    )


def _cross_entropy(components: Components, batch: MockRows) -> jax.Array:
    """Return the mean over rows and members of −Σ_k w_mk ln q_m(y_mk | x̃).

    The student's `components` are shaped (members, components, rows).
    """
    log_mhi = batch.log_mhi.transpose(1, 2, 0)  # (members, draws, rows)
    weights = batch.weights.transpose(1, 2, 0)
    # The draws are exact measurements, with no selection. Both sides broadcast to (members, components, draws, rows).
    draws = HiOutcomes(log_mhi[:, None], log_mhi_err=0.0, threshold=None, softness=None, detected=None, truncated=None)
    log_densities = log_likelihood(Components(*(array[:, :, None] for array in components)), draws)
    return -(weights * log_densities).sum(axis=1).mean()


def _member_offset_loss(components: Components, batch: MockRows) -> jax.Array:
    """Return the mean over rows and members of (μ_m − μ̄ − d_m)² / V, with zero for corrupted rows.

    μ_m is the mean of head m, μ̄ is the average of those means, and V is the average of the heads' variances. Members
    differ by so little beside the scatter that the cross-entropy alone would leave their heads alike. Without the
    division by V, through which no gradient flows, the wide distributions of gas-poor galaxies would take all the
    effort.
    """
    weights = jnp.exp(components.log_weights)
    head_means = (weights * components.means).sum(axis=1)
    _, variance, _ = mixture_moments(weights, components.means, components.sigmas)
    misfit = (head_means - head_means.mean(axis=0) - batch.member_offsets_dex.T) ** 2 / jax.lax.stop_gradient(variance)
    return jnp.where(batch.is_corrupted, 0, misfit).mean()


def _domain_loss(scores: jax.Array, is_corrupted: jax.Array) -> jax.Array:
    """Return the logistic loss of the domain scores s, with the two kinds of row weighted equally.

    It is the mean of ln(1 + e^−s) over corrupted rows, plus the mean of ln(1 + e^s) over the others, and is least at
    s = ln(p(x̃ | corrupted) / p(x̃ | not corrupted)).
    """
    loss_if_corrupted = jax.nn.softplus(-scores) / CORRUPTED_FRACTION
    loss_if_clean = jax.nn.softplus(scores) / (1 - CORRUPTED_FRACTION)
    return jnp.where(is_corrupted, loss_if_corrupted, loss_if_clean).mean()


def _reddening_penalty(
    network: PopulationNetwork, params: Params, inputs: jax.Array, step: np.ndarray, key: jax.Array
) -> jax.Array:
    """Return the prior that a redder galaxy of the same mass is no likelier to be gas-rich.

    It matters mostly where data are thin. For pairs of galaxies one `step` apart, it is the mean of

        max(P(y > ȳ | redder) − P(y > ȳ | bluer), 0),

    where P pools all the heads, and ȳ is the bluer galaxy's mean log M_HI, through which no gradient flows.
    """
    n_pairs = len(inputs) // REDDENING_ROWS_ONE_IN
    inputs = inputs[:n_pairs]
    # The inputs are each feature times its reliability, and then the reliabilities, which do not change.
    reliability = inputs[:, len(step) :]
    input_step = jnp.concatenate([reliability * step, jnp.zeros_like(reliability)], axis=1)
    fewest_steps, most_steps = REDDENING_START_STEPS
    bluer = inputs + input_step * jax.random.uniform(key, (n_pairs, 1), minval=fewest_steps, maxval=most_steps)
    redder = bluer + input_step

    (log_weights, means, sigmas), _ = network.heads(params, jnp.concatenate([bluer, redder]))
    weights = jnp.exp(log_weights) / network.members
    bluer_mean = jax.lax.stop_gradient((weights * means).sum(axis=(0, 1)))[:n_pairs]
    chance_above = (weights * jax.scipy.special.ndtr((means - jnp.tile(bluer_mean, 2)) / sigmas)).sum(axis=(0, 1))
    bluer_chance, redder_chance = jnp.split(chance_above, 2)
    return jnp.maximum(redder_chance - bluer_chance, 0).mean()


def _reddening_step(scaling: Scaling) -> np.ndarray:
    """Return the change in each standardised feature when a typical galaxy reddens by one step at fixed stellar mass.

    The other colours follow g−r. The galaxy also fades, since a redder one has more mass for its light.
    """
    g_r = np.array([0.5, 0.5 + REDDENING_STEP_MAG])
    absmag_r = np.full(2, -19.0)
    changes = {name: np.diff(colour_at(name, g_r))[0] for name in COLOURS}
    changes["absmag_r"] = 2.5 * np.diff(photometric_log_mstar(absmag_r, g_r))[0]
    return (np.array([changes.get(name, 0) for name in scaling.names]) / scaling.scale).astype(np.float32)
