"""Measure a model's last correction on galaxies that it was not fitted to."""

import math
from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
from scipy import optimize

from hifrac.models.file import Calibration
from hifrac.models.kernels import Components
from hifrac.models.likelihood import HiOutcomes, log_likelihood
from hifrac.models.mixture import Mixture, mixture_of


def _components(mixture: Mixture) -> Components:
    parts = np.log(np.maximum(mixture.weights, 1e-30)), mixture.means, mixture.sigmas
    return Components(*(np.moveaxis(part, 0, -1) for part in parts))  # type: ignore[arg-type]


def calibrated_mixture(raw: Mixture, calibration: Calibration) -> Mixture:
    return mixture_of(calibration.applied_to(_components(raw)))


@jax.jit
@jax.value_and_grad
def _nll(theta: jax.Array, shared_error_dex: float, raw: Components, seen: HiOutcomes, counted: jax.Array) -> jax.Array:
    trial = Calibration(jnp.exp(theta[0]), theta[1], shared_error_dex)  # type: ignore[arg-type]
    return -jnp.sum(jax.nn.logsumexp(log_likelihood(trial.applied_to(raw), seen), axis=0), where=counted)


def recalibrate(raw: Mixture, seen: HiOutcomes, counted: np.ndarray, start: Calibration, freedom: float) -> Calibration:
    """The most probable stretch and shift for the `counted` rows, under a prior `freedom` wide about `start`."""
    centre = np.array([math.log(start.stretch), start.shift_dex])
    with jax.enable_x64(True):
        data = jax.device_put((_components(raw), seen, counted))

        def posterior(theta: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = jax.device_get(_nll(theta, start.shared_error_dex, *data))
            pull = (theta - centre) / freedom
            return value + pull @ pull / 2, gradient + pull / freedom

        log_stretch, shift = optimize.minimize(posterior, centre, jac=True, bounds=np.add.outer(centre, [-1, 1])).x
    return replace(start, stretch=round(math.exp(log_stretch), 4), shift_dex=round(float(shift), 4))
