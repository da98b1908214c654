"""The training loop that fits every network.

`fit_network` minimises

    loss(network, params, batch, key) + network.penalty(params, number of rows)

by stochastic gradient descent, as a `Schedule` directs. The default loss is the negative log-likelihood (NLL) of the HI
data. `predictive_mixture` then evaluates the fitted network.

The steps of an epoch run in one compiled call. All random numbers are drawn beforehand, from the seed.
"""

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hifrac.models.compilation_cache import keep_compiled_code
from hifrac.models.likelihood import HiOutcomes, log_likelihood, without_unused_selection
from hifrac.models.mixture import Mixture, mixture_from_components
from hifrac.models.mixture_math import in_blocks
from hifrac.models.networks import Network, Params
from hifrac.progress import Advance, track

# Under the cosine schedule, the learning rate rises from zero over this fraction of the steps.
WARM_UP_FRACTION = 0.03
# Muon's steps are scaled to the typical size of Adam's, so that one learning rate suits both.
MUON_STEP_RMS = 0.2

# A loss takes the network, its weights, a batch of rows and a random key, and returns the mean loss per row.
Loss = Callable[[Any, Params, Any, jax.Array], jax.Array]


class TrainingRows(NamedTuple):
    """Scaled inputs, shaped (galaxies, inputs), with each galaxy's HI outcome and, optionally, its weight."""

    inputs: Any
    outcomes: HiOutcomes
    weights: Any = None


@dataclass(frozen=True)
class Schedule:
    """The optimiser's settings. The fields are also keys of recipes.

    Attributes
    ----------
    epochs, batch_size
        The number of passes through the rows, and the number of rows in each step.
    learning_rate, decay
        The rate is either constant, or rises briefly to this value and then falls to zero along a cosine.
    weight_decay
        The decoupled weight decay, as in AdamW. It spares every parameter with "bias" in its name.
    patience
        The fit stops after this many epochs without a better validation loss.
    orthogonal_steps
        Whether to use Muon (Jordan et al. 2024), which evens out each weight matrix's step across its directions,
        in place of AdamW.
    """

    epochs: int = 30
    batch_size: int = 256
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    decay: Literal["constant", "cosine"] = "cosine"
    patience: int | None = None
    orthogonal_steps: bool = False


@dataclass
class FitResult:
    """The chosen weights, the epoch that gave them (counted from zero), and the losses after each epoch."""

    params: Params
    best_epoch: int = 0
    training_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)


def mean_member_nll(network: Network, params: Params, batch: TrainingRows, key: jax.Array) -> jax.Array:
    """Return the default loss: the mean of −w_i ln L_mi over members m and galaxies i, which have weights w_i.

    Each member is thus fitted to the data on its own, so that the members' differences measure epistemic uncertainty.
    """
    log_likelihoods = log_likelihood(network.training_pass(params, batch.inputs, key), batch.outcomes)
    return -jnp.mean(log_likelihoods if batch.weights is None else log_likelihoods * batch.weights)


def fit_network(
    network: Network,
    training: Any,
    validation: TrainingRows | None = None,
    *,
    schedule: Schedule,
    seed: int,
    start: Params | None = None,
    loss: Loss = mean_member_nll,
    description: str = "Training",
    after_epoch: Advance | None = None,
) -> FitResult:
    """Fit a network's weights by stochastic gradient descent.

    Parameters
    ----------
    network
        The architecture.
    training
        `TrainingRows`, or any named tuple that `loss` understands. It must have `inputs`, and the first axis of each
        of its arrays must run over the rows.
    validation
        Rows that choose the checkpoint: the one whose whole ensemble has the least NLL on them. Without them, the
        last epoch's weights are returned.
    schedule
        The optimiser's settings.
    seed
        The seed of the first weights, the order of the rows, and any noise in the loss.
    start
        The first weights, in place of random ones.
    loss
        The function to minimise.
    description
        The label of the progress display.
    after_epoch
        A function that takes the place of the progress display. It is called with 1 after each epoch, and may raise an
        exception to stop a fit that runs in another thread.

    Returns
    -------
    FitResult
        The weights, as NumPy arrays, and the history of the losses.

    Raises
    ------
    FloatingPointError
        If the loss diverges.
    """
    keep_compiled_code()
    rng = np.random.default_rng(seed)
    n_rows = len(training.inputs)
    batch_size = min(schedule.batch_size, n_rows)
    params = network.init(rng, training.inputs.shape[-1]) if start is None else start
    state = _initial_state(schedule.orthogonal_steps, params)
    training = _to_device(training)
    validation = _to_device(validation)

    result = FitResult(params)
    progress = nullcontext(after_epoch) if after_epoch else track(description, schedule.epochs)
    with progress as advance:
        for epoch, learning_rates in enumerate(_learning_rates(schedule, n_rows // batch_size)):
            steps = _draw_steps(n_rows, batch_size, learning_rates, rng)
            state, losses = _run_epoch(
                network, loss, schedule.orthogonal_steps, state, training, steps, schedule.weight_decay
            )
            result.training_loss.append(float(np.asarray(losses).mean()))
            if not math.isfinite(result.training_loss[-1]):
                raise FloatingPointError(f"{description}: the loss diverged in epoch {epoch + 1}.")
            if validation is not None:
                result.validation_loss.append(float(_ensemble_nll(network, state.params, validation)))
            if validation is None or result.validation_loss[-1] == min(result.validation_loss):
                result.params = state.params
                result.best_epoch = epoch
            advance(1)
            if schedule.patience is not None and epoch - result.best_epoch >= schedule.patience:
                break
    result.params = jax.device_get(result.params)
    return result


class _TrainingState(NamedTuple):
    """What one step passes to the next: the weights, and the optimiser's running moments."""

    params: Params
    optimiser_state: Any


class _Steps(NamedTuple):
    """What each step of an epoch needs. The shapes are (steps, batch size), (steps,) and (steps, 2)."""

    row_numbers: Any
    learning_rate: Any
    random_key: Any


def _optimiser(use_muon: bool, learning_rate: Any = 0.0, weight_decay: Any = 0.0) -> optax.GradientTransformation:
    """Return AdamW or Muon. The two rates may be traced values, so that a new schedule compiles nothing."""
    if not use_muon:
        return optax.adamw(
            learning_rate, weight_decay=weight_decay, mask=lambda params: {name: "bias" not in name for name in params}
        )
    # Muon updates the weight matrices, and leaves the other parameters to Adam, without decay.
    matrix = optax.contrib.MuonDimensionNumbers(-2, -1)
    return optax.contrib.muon(
        learning_rate,
        beta=0.9,
        nesterov=False,
        weight_decay=weight_decay,
        consistent_rms=MUON_STEP_RMS,
        muon_weight_dimension_numbers=lambda params: {
            name: matrix if name.endswith("weight") else None for name in params
        },
    )


@partial(jax.jit, static_argnames="use_muon")
def _initial_state(use_muon: bool, params: Params) -> _TrainingState:
    return _TrainingState(params, _optimiser(use_muon).init(params))


def _to_device(rows: Any) -> Any:
    """Copy the rows to JAX's device, once for the whole fit, without any selection terms that no row needs."""
    if isinstance(rows, TrainingRows):
        rows = rows._replace(outcomes=without_unused_selection(rows.outcomes))
    return jax.device_put(rows)


def _learning_rates(schedule: Schedule, steps_per_epoch: int) -> np.ndarray:
    """Return every step's learning rate, shaped (epochs, steps).

    Under the cosine schedule, a fraction t through the fit, it is rate × min(t / WARM_UP_FRACTION, 1) × cos²(π t / 2).
    """
    n_steps = schedule.epochs * steps_per_epoch
    fraction_done = (np.arange(n_steps) + 0.5) / n_steps
    if schedule.decay == "cosine":
        factors = np.minimum(fraction_done / WARM_UP_FRACTION, 1) * np.cos(fraction_done * np.pi / 2) ** 2
    else:
        factors = np.ones(n_steps)
    return (schedule.learning_rate * factors).astype(np.float32).reshape(schedule.epochs, -1)


def _draw_steps(n_rows: int, batch_size: int, learning_rates: np.ndarray, rng: np.random.Generator) -> _Steps:
    """Shuffle the rows into one epoch's batches. Rows that do not fill a last batch miss this epoch."""
    n_steps = len(learning_rates)
    row_numbers = rng.permutation(n_rows)[: n_steps * batch_size].astype(np.int32).reshape(n_steps, -1)
    random_keys = rng.integers(2**32, size=(n_steps, 2), dtype=np.uint32)
    return _Steps(row_numbers, learning_rates, random_keys)


@partial(jax.jit, static_argnames=("network", "loss", "use_muon"))
def _run_epoch(
    network: Network, loss: Loss, use_muon: bool, state: _TrainingState, rows: Any, steps: _Steps, weight_decay: float
) -> tuple[_TrainingState, jax.Array]:
    """Take an epoch's steps, and return the new state and each step's loss, without the network's penalty."""
    n_rows = len(rows.inputs)

    def take_step(state: _TrainingState, step: _Steps) -> tuple[_TrainingState, jax.Array]:
        batch = jax.tree.map(lambda array: array.at[step.row_numbers].get(mode="promise_in_bounds"), rows)

        def objective(params: Params) -> tuple[jax.Array, jax.Array]:
            data_loss = loss(network, params, batch, step.random_key)
            return data_loss + network.penalty(params, n_rows), data_loss

        gradients, data_loss = jax.grad(objective, has_aux=True)(state.params)
        optimiser = _optimiser(use_muon, step.learning_rate, weight_decay)
        updates, optimiser_state = optimiser.update(gradients, state.optimiser_state, state.params)
        return _TrainingState(optax.apply_updates(state.params, updates), optimiser_state), data_loss

    return jax.lax.scan(take_step, state, steps)


@partial(jax.jit, static_argnames="network")
def _ensemble_nll(network: Network, params: Params, rows: TrainingRows) -> jax.Array:
    """Return the NLL of the members' pooled prediction: the weighted mean over galaxies i of −ln(mean_m L_mi)."""
    log_likelihoods = log_likelihood(network.validation_pass(params, rows.inputs), rows.outcomes)
    pooled = jax.nn.logsumexp(log_likelihoods, axis=0) - math.log(len(log_likelihoods))
    return -jnp.average(pooled, weights=rows.weights)


def predictive_mixture(network: Network, params: Params, inputs: np.ndarray) -> Mixture:
    """Return a network's uncalibrated distributions of log M_HI, for scaled inputs shaped (galaxies, inputs)."""
    predict_block = partial(_predict_block, network, jax.device_put(params))
    return mixture_from_components(in_blocks(predict_block, np.asarray(inputs, np.float32).T))


@partial(jax.jit, static_argnames="network")
def _predict_block(network: Network, params: Params, transposed_inputs: jax.Array) -> tuple:
    """Run the network on inputs shaped (inputs, galaxies), since `in_blocks` cuts along the last axis."""
    return network.prediction_pass(params, transposed_inputs.T)
