"""Teach one small network what the teacher implies for any subset of the features, with any errors."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.fitting import mock_catalogues
from hifrac.galaxies.bands import COLOURS
from hifrac.galaxies.features import FEATURES, SCALE_FEATURES
from hifrac.galaxies.spectra import colour_at
from hifrac.galaxies.stellar_mass import photometric_log_mstar
from hifrac.models.distilled import PopulationNetwork
from hifrac.models.kernels import Components, moments
from hifrac.models.likelihood import HiOutcomes, log_likelihood
from hifrac.models.mixture import Mixture
from hifrac.models.network import Params
from hifrac.models.scaling import Scaling

OWN_PATTERN_SHARE = 0.25
SCRAMBLED_SHARE = 0.15
# So gross errors count as about 1% of a catalogue.
SCRAMBLED_WEIGHT = 0.06
DOMAIN_LOSS_WEIGHT = 0.15
DISSENT_WEIGHT = 2.0
# The heads' shared layers smooth away about a quarter of a small dissent, so they are shown it larger.
DISSENT_GAIN, LARGEST_GAIN_DEX = 0.3, 0.02
REDDENING_STEP_MAG, COLOUR_PRIOR_WEIGHT = 0.04, 5.0


class MockRows(NamedTuple):
    """Mock catalogue rows. `masses` and `weights` are (rows, members, draws): a draw from each teacher component.

    `dissent` is (rows, members): how far the mean of each head's teachers lies from the mean of all.
    """

    inputs: Any
    masses: Any
    weights: Any
    dissent: Any
    is_scrambled: Any


def mock_rows(
    scaled: np.ndarray, had: np.ndarray, truth: Mixture, scaling: Scaling, members: int, rng: np.random.Generator
) -> MockRows:
    """From completed standardised galaxies (features, rows), the features that each had, and the teacher's answer."""
    names, n_rows = scaling.names, len(truth)
    centre, scale = (np.array(part, np.float32)[:, None] for part in (scaling.centre, scaling.scale))
    known = mock_catalogues.which_known(names, n_rows, rng)
    known = np.where(
        (rng.random(n_rows) < OWN_PATTERN_SHARE) & had[np.isin(names, SCALE_FEATURES)].any(axis=0), had, known
    )
    noise, errors = mock_catalogues.declared_noise(names, n_rows, rng)
    zero_points = np.array([FEATURES[name].zero_point_error for name in names], np.float32)[:, None]
    scaled = scaled + (noise + zero_points * rng.standard_normal(scaled.shape, np.float32)) / scale
    wrong = rng.random(n_rows) < SCRAMBLED_SHARE
    scaled[:, wrong] = mock_catalogues.scrambled(scaled[:, wrong], known[:, wrong], names, rng)
    inputs = scaling.inputs(np.where(known, centre + scale * scaled, np.nan), errors)

    # The teachers are shared out among the heads, and each row shows a head one of its own. All heads get the same
    # random numbers, so that they differ as their teachers do, and not by chance.
    share = truth.n_members // members
    shown = np.arange(n_rows)[:, None], share * np.arange(members) + rng.integers(share, size=(n_rows, members))
    deviates = rng.standard_normal((n_rows, 1, truth.means.shape[-1]))
    masses = (truth.means[shown] + truth.sigmas[shown] * deviates).astype(np.float32)
    means = (truth.weights * truth.means).sum(axis=2).reshape(n_rows, members, share).mean(axis=2)
    dissent = (means - means.mean(axis=1, keepdims=True)).astype(np.float32)
    # One factor for a row's heads, so that their dissent still sums to zero.
    dissent *= 1 + np.minimum(DISSENT_GAIN, LARGEST_GAIN_DEX / (dissent.std(axis=1, keepdims=True) + 1e-6))
    weights = (truth.weights[shown] * np.where(wrong, SCRAMBLED_WEIGHT, 1)[:, None, None]).astype(np.float32)
    return MockRows(inputs, masses, weights, dissent, wrong)


def reddening_step(scaling: Scaling) -> np.ndarray:
    """How the standardised features move when a galaxy gets a little redder at fixed stellar mass."""
    g_r = np.array([0.5, 0.5 + REDDENING_STEP_MAG])
    moves = {name: np.diff(colour_at(name, g_r))[0] for name in COLOURS}
    moves["absmag_r"] = 2.5 * np.diff(photometric_log_mstar(np.full(2, -19.0), g_r))[0]
    return (np.array([moves.get(name, 0) for name in scaling.names]) / scaling.scale).astype(np.float32)


def _gain_on_reddening(
    network: PopulationNetwork, params: Params, inputs: jax.Array, step: np.ndarray, key: jax.Array
) -> jax.Array:
    """A prior, mostly for where data are thin: a redder galaxy of the same mass is no likelier to be gas-rich."""
    inputs = inputs[: len(inputs) // 10]
    reliability = inputs[:, len(step) :]
    move = jnp.concatenate([reliability * step, 0 * reliability], axis=1)
    bluer = inputs + move * jax.random.uniform(key, (len(inputs), 1), minval=-6, maxval=1)
    log_weights, means, sigmas = network.heads(params, jnp.concatenate([bluer, bluer + move]))[0]
    weights = jnp.exp(log_weights) / network.members
    middle = jnp.tile(jax.lax.stop_gradient((weights * means).sum(axis=(0, 1)))[: len(inputs)], 2)
    before, after = jnp.split((weights * jax.scipy.special.ndtr((means - middle) / sigmas)).sum(axis=(0, 1)), 2)
    return jnp.maximum(after - before, 0).mean()


def _dissent_error(components: Components, batch: MockRows) -> jax.Array:
    """Members differ by so little beside the scatter that the cross-entropy alone would leave their heads alike.

    In units of the row's variance, or gas-poor galaxies would take all the effort.
    """
    weights = jnp.exp(components.log_weights)
    means, variance = (weights * components.means).sum(axis=1), moments(weights, *components[1:])[1]
    errors = (means - means.mean(axis=0) - batch.dissent.T) ** 2 / jax.lax.stop_gradient(variance)
    return jnp.where(batch.is_scrambled, 0, errors).mean()


def distillation_loss(
    step: np.ndarray, network: PopulationNetwork, params: Params, batch: MockRows, key: jax.Array
) -> jax.Array:
    """How far each head is from its own teachers, the domain score's loss, and the prior on colour."""
    components, score = network.heads(params, batch.inputs)
    masses, weights = (part.transpose(1, 2, 0) for part in (batch.masses, batch.weights))
    draws = HiOutcomes(masses[:, None], 0.0, None, None, None, None)
    terms = log_likelihood(Components(*(part[:, :, None] for part in components)), draws)
    missed, false_alarm = jax.nn.softplus(-score) / SCRAMBLED_SHARE, jax.nn.softplus(score) / (1 - SCRAMBLED_SHARE)
    domain_loss = jnp.where(batch.is_scrambled, missed, false_alarm).mean()
    gain = _gain_on_reddening(network, params, batch.inputs, step, key)
    imitation = -(weights * terms).sum(axis=1).mean() + DISSENT_WEIGHT * _dissent_error(components, batch)
    return imitation + DOMAIN_LOSS_WEIGHT * domain_loss + COLOUR_PRIOR_WEIGHT * gain
