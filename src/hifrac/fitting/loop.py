"""The one training loop."""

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

from hifrac.models.cache import keep_compiled_code
from hifrac.models.compiled import in_blocks
from hifrac.models.likelihood import HiOutcomes, log_likelihood, without_unused_selection
from hifrac.models.mixture import Mixture, mixture_of
from hifrac.models.network import Network, Params
from hifrac.progress import Advance, track


class TrainingRows(NamedTuple):
    """Scaled inputs (galaxies, inputs), what was seen for each galaxy, and optional weights."""

    inputs: Any
    seen: HiOutcomes
    weights: Any = None


@dataclass(frozen=True)
class Schedule:
    """How to descend. `patience` counts epochs without a better validation loss.

    `orthogonal_steps` evens out each weight matrix's step across its directions (Muon; Jordan et al. 2024).
    """

    epochs: int = 30
    batch_size: int = 256
    learning_rate: float = 3e-3
    weight_decay: float = 0.0
    decay: Literal["constant", "cosine"] = "cosine"
    patience: int | None = None
    orthogonal_steps: bool = False


@dataclass
class Fit:
    """The chosen weights, and the loss after each epoch. `best_epoch` counts from zero."""

    params: Params
    best_epoch: int = 0
    training_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)


Loss = Callable[[Any, Params, Any, jax.Array], jax.Array]


def members_nll(network: Network, params: Params, batch: TrainingRows, key: jax.Array) -> jax.Array:
    """Each member is fitted to the data on its own, so that their differences measure what is unknown."""
    terms = log_likelihood(network.training_pass(params, batch.inputs, key), batch.seen)
    return -jnp.mean(terms if batch.weights is None else terms * batch.weights)


@partial(jax.jit, static_argnums=0)
def _pooled_nll(network: Network, params: Params, rows: TrainingRows) -> jax.Array:
    terms = log_likelihood(network.validation_pass(params, rows.inputs), rows.seen)
    return -jnp.average(jax.nn.logsumexp(terms, axis=0) - math.log(len(terms)), weights=rows.weights)


def _optimiser(orthogonal: bool, learning_rate: Any = 0.0, weight_decay: Any = 0.0) -> optax.GradientTransformation:
    """Biases do not decay. The two rates may be traced, so that a new schedule compiles nothing."""
    if not orthogonal:
        return optax.adamw(
            learning_rate, weight_decay=weight_decay, mask=lambda params: {name: "bias" not in name for name in params}
        )
    matrix = optax.contrib.MuonDimensionNumbers(-2, -1)
    return optax.contrib.muon(
        learning_rate,
        beta=0.9,
        nesterov=False,
        weight_decay=weight_decay,
        consistent_rms=0.2,  # The typical size of Adam's step, so that one rate suits both.
        muon_weight_dimension_numbers=lambda params: {n: matrix if n.endswith("weight") else None for n in params},
    )


@partial(jax.jit, static_argnums=0)
def _first_state(orthogonal: bool, params: Params) -> tuple:
    return params, _optimiser(orthogonal).init(params)


@partial(jax.jit, static_argnums=(0, 1, 2))
def _epoch(
    network: Network, loss: Loss, orthogonal: bool, state: tuple, rows: Any, steps: tuple, weight_decay: float
) -> tuple:
    n_rows = len(jax.tree.leaves(rows)[0])

    def step(state: tuple, this_step: tuple) -> tuple:
        params, moments = state
        chosen, learning_rate, key = this_step
        batch = jax.tree.map(lambda array: array.at[chosen].get(mode="promise_in_bounds"), rows)

        def objective(params: Params) -> tuple:
            data_loss = loss(network, params, batch, key)
            return data_loss + network.penalty(params, n_rows), data_loss

        gradients, data_loss = jax.grad(objective, has_aux=True)(params)
        updates, moments = _optimiser(orthogonal, learning_rate, weight_decay).update(gradients, moments, params)
        return (optax.apply_updates(params, updates), moments), data_loss

    return jax.lax.scan(step, state, steps)


def _learning_rates(schedule: Schedule, steps_per_epoch: int) -> np.ndarray:
    progress = (np.arange(schedule.epochs * steps_per_epoch) + 0.5) / (schedule.epochs * steps_per_epoch)
    warm_cosine = np.minimum(progress / 0.03, 1) * np.cos(progress * np.pi / 2) ** 2
    shape = warm_cosine if schedule.decay == "cosine" else np.ones_like(progress)
    return (schedule.learning_rate * shape).astype(np.float32).reshape(schedule.epochs, -1)


def fit(
    network: Network,
    training: Any,
    validation: TrainingRows | None = None,
    *,
    schedule: Schedule,
    seed: int,
    start: Params | None = None,
    loss: Loss = members_nll,
    description: str = "Training",
    after_epoch: Advance | None = None,
) -> Fit:
    """Fit with AdamW or Muon. With validation rows, return the checkpoint whose pooled NLL on them is least.

    `training` is `TrainingRows`, or any named tuple of arrays with `inputs` that a custom `loss` understands.
    `after_epoch(1)` takes the place of the progress display, and may raise to stop a fit in another thread.
    """
    keep_compiled_code()
    rng = np.random.default_rng(seed)
    n_rows = len(training.inputs)
    params = network.init(rng, training.inputs.shape[-1]) if start is None else start
    state = _first_state(schedule.orthogonal_steps, params)
    training, validation = (
        jax.device_put(
            rows._replace(seen=without_unused_selection(rows.seen)) if isinstance(rows, TrainingRows) else rows
        )
        for rows in (training, validation)
    )
    batch_size = min(schedule.batch_size, n_rows)
    n_steps = n_rows // batch_size
    result = Fit(params)
    with nullcontext(after_epoch) if after_epoch else track(description, schedule.epochs) as advance:
        for epoch, learning_rates in enumerate(_learning_rates(schedule, n_steps)):
            order = rng.permutation(n_rows)[: n_steps * batch_size].astype(np.int32).reshape(n_steps, -1)
            keys = rng.integers(2**32, size=(n_steps, 2), dtype=np.uint32)
            steps = order, learning_rates, keys
            state, losses = _epoch(
                network, loss, schedule.orthogonal_steps, state, training, steps, schedule.weight_decay
            )
            result.training_loss.append(float(np.asarray(losses).mean()))
            if not math.isfinite(result.training_loss[-1]):
                raise FloatingPointError(f"{description}: the loss diverged in epoch {epoch + 1}.")
            if validation is not None:
                result.validation_loss.append(float(_pooled_nll(network, state[0], validation)))
            if validation is None or result.validation_loss[-1] == min(result.validation_loss):
                result.params, result.best_epoch = state[0], epoch
            advance(1)
            if schedule.patience is not None and epoch - result.best_epoch >= schedule.patience:
                break
    result.params = jax.device_get(result.params)
    return result


@partial(jax.jit, static_argnums=0)
def _prediction_pass(network: Network, params: Params, inputs_by_row: jax.Array) -> tuple:
    return network.prediction_pass(params, inputs_by_row.T)


def predictive_mixture(network: Network, params: Params, inputs: np.ndarray) -> Mixture:
    """A network's distribution for scaled inputs, shaped (galaxies, inputs)."""
    block = partial(_prediction_pass, network, jax.device_put(params))
    return mixture_of(in_blocks(block, np.asarray(inputs, np.float32).T))
