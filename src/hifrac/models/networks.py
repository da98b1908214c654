"""The neural networks, which take a galaxy's features and give a Gaussian mixture over log10 M_HI.

`Scaling` turns features into a network's inputs. `Network` is what the training loop, the model file and inference need
from an architecture, and hifrac has three of its own:

- `MixtureEnsemble` is fitted directly to HI data: the teachers, "alfalfa-detected" and models trained from scratch.
- `PopulationNetwork` is the shipped "population" model, which is distilled from those teachers.
- `AdaptedNetwork` puts small corrections around another network, to suit a user's survey.

The paper's networks are in `bayesian`. The names of fields and of weights here are keys in saved model files.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import numpy as np

from hifrac.errors import HifracError
from hifrac.models.mixture_math import Components

# A network's weights, as float32 arrays by name.
Params = dict[str, Any]

# Wild values in a catalogue should not swamp a network.
LARGEST_SCALED_VALUE = 10.0
# No component of the population model has a lower mean, however far it extrapolates.
LEAST_LOG_MHI = 3.0

# An adapted network keeps its base's weights under their names with this prefix.
BASE_PREFIX = "base."
# The widths of the priors on an adapted network's three corrections: a shift in dex, ln(stretch), and a tilt per dex.
CONSTANT_PRIOR_WIDTHS = np.array([0.2, 0.12, 0.5], np.float32)
SLOPE_PRIOR_WIDTHS = np.array([0.03, 0.02, 0.1], np.float32)
# A new feature's prior is this many times as wide. The base has learnt its own features, but knows nothing of this.
NEW_FEATURE_GAIN = 8.0
GAP_VARIANCE_PRIOR_WIDTH_DEX2 = 0.1
LARGEST_LOG_STRETCH = 2.0
LARGEST_TILT = 8.0


@dataclass(frozen=True)
class Scaling:
    """The standardisation of named features, any of which may be missing or noisy. It is fitted to training rows alone.

    A feature x with the error e gives two inputs, r (x − centre) / scale and r. Its reliability
    r = 1 / (1 + (e / scale)²) is 1 for an exact value, and is 0 for a missing one. With `fill`, as in the paper, a
    missing feature takes that value instead, and the only input is (x − centre) / scale.

    `low` and `high` bound the training data. Each tuple has one entry for each of `names`.
    """

    names: tuple[str, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    fill: tuple[float, ...] | None = None

    @classmethod
    def fit(cls, names: Sequence[str], values: np.ndarray, *, fill_gaps: bool = False) -> "Scaling":
        """Fit to `values`, shaped (features, galaxies) with NaN for gaps. `fill_gaps` fills those with medians."""
        values = np.where(np.isfinite(values), values, np.nan).astype(float)
        if empty := [name for name, row in zip(names, values, strict=True) if np.isnan(row).all()]:
            raise HifracError(f"No training row has a value for {', '.join(empty)}.")
        low, median, high = np.nanquantile(values, [0.0002, 0.5, 0.9998], axis=1)
        if fill_gaps:
            values = np.where(np.isnan(values), median[:, None], values)
        # Without clipping, a few absurd values would squeeze a whole column to zero.
        values = np.clip(values, *np.nanquantile(values, [0.002, 0.998], axis=1, keepdims=True))
        spread = np.nanstd(values, axis=1)
        return cls(
            names=tuple(names),
            centre=tuple(np.nanmean(values, axis=1).tolist()),
            scale=tuple(np.where(spread > 1e-12, spread, 1).tolist()),
            low=tuple(low.tolist()),
            high=tuple(high.tolist()),
            fill=tuple(median.tolist()) if fill_gaps else None,
        )

    @property
    def n_inputs(self) -> int:
        return len(self.names) * (1 if self.fill else 2)

    def inputs(self, values: Any, errors: Any = 0.0) -> Any:
        """Return inputs shaped (galaxies, inputs) from arrays shaped (features, galaxies), in NumPy or JAX.

        All the features' values come first, and then all their reliabilities.
        """
        xp = values.__array_namespace__()
        scale = as_column(self.scale)
        is_present = xp.isfinite(values)
        values = xp.where(is_present, values, as_column(self.fill or self.centre))
        scaled = xp.clip((values - as_column(self.centre)) / scale, -LARGEST_SCALED_VALUE, LARGEST_SCALED_VALUE)
        if self.fill:
            return scaled.T.astype(np.float32)
        reliability = is_present / (1 + (errors / scale) ** 2)
        return xp.concatenate([scaled * reliability, reliability]).T.astype(np.float32)


def as_column(numbers: Sequence[float]) -> np.ndarray:
    """Return the numbers as float32, shaped (n, 1) so that they broadcast over galaxies."""
    return np.array(numbers, np.float32)[:, None]


@dataclass(frozen=True, kw_only=True)
class Network(ABC):
    """An architecture. It holds only hashable settings, which a model file stores as JSON under its `kind`.

    The weights are passed to each method, with inputs that are shaped (galaxies, inputs) and already scaled. A raw
    output z for a mean stands for log10 M_HI = `target_centre` + `target_scale` z.
    """

    kind: ClassVar[str]
    target_centre: float = 9.5
    target_scale: float = 0.5

    @abstractmethod
    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        """Return fresh weights."""

    @abstractmethod
    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        """Return the predictive mixture. This is deterministic, and is the same function for every row."""

    def training_pass(self, params: Params, inputs: jax.Array, key: jax.Array) -> Components:
        """Return the mixture that the gradient flows through, with any dropout or weight noise drawn from `key`."""
        return self.prediction_pass(params, inputs)

    def validation_pass(self, params: Params, inputs: jax.Array) -> Components:
        """Return the mixture that early stopping scores, where the full prediction would be too slow."""
        return self.prediction_pass(params, inputs)

    def outside_domain(self, params: Params, inputs: jax.Array) -> jax.Array | bool:
        """Return which rows the network knows to be unlike its training data."""
        return False

    def penalty(self, params: Params, n_rows: int) -> jax.Array | float:
        """Return the prior's term in the loss, which is added to the mean over `n_rows` training rows."""
        return 0.0


def glorot_layers(rng: np.random.Generator, name: str, widths: list[int], stack: tuple[int, ...] = ()) -> Params:
    """Return dense layers `NAME.0.weight`, `NAME.0.bias`, ..., with `stack` as leading axes for an ensemble."""
    params: Params = {}
    for index, (n_in, n_out) in enumerate(pairwise(widths)):
        bound = math.sqrt(6 / (n_in + n_out))
        params[f"{name}.{index}.weight"] = rng.uniform(-bound, bound, (*stack, n_in, n_out)).astype(np.float32)
        params[f"{name}.{index}.bias"] = np.zeros((*stack, n_out), np.float32)
    return params


def smooth_ramp(x: jax.Array) -> jax.Array:
    """Return max(x, 0) with a parabolic corner between ±1. This costs a fraction of softplus or SiLU."""
    corner = jnp.clip(x + 1, 0, 2)
    return 0.25 * corner**2 + jnp.maximum(x - 1, 0)


def _bounded_sigmas(raw_widths: jax.Array, sigma_range_dex: tuple[float, float]) -> jax.Array:
    narrowest, widest = sigma_range_dex
    return narrowest + (widest - narrowest) * jax.nn.sigmoid(raw_widths - 1)


@dataclass(frozen=True, kw_only=True)
class MixtureEnsemble(Network):
    """An ensemble of `members` separate networks, each giving a mixture of `components` Gaussians of bounded width."""

    kind: ClassVar[str] = "mixture-ensemble"
    members: int = 4
    hidden: tuple[int, ...] = (64, 64)
    components: int = 3
    sigma_range_dex: tuple[float, float] = (0.03, 0.9)

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        params = glorot_layers(rng, "dense", [n_inputs, *self.hidden, 3 * self.components], (self.members,))
        params[f"dense.{len(self.hidden)}.weight"] *= 0.3  # The first predictions are near `target_centre`.
        return params

    def raw_outputs(self, params: Params, inputs: jax.Array) -> jax.Array:
        """Return the last layer's values, shaped (members, 3 × components, galaxies): logits, means, then widths."""
        outputs = []
        for member in range(self.members):  # XLA's CPU backend is slow at batched matrix products.
            values = inputs
            for layer in range(len(self.hidden) + 1):
                values = smooth_ramp(values) if layer else values
                values = values @ params[f"dense.{layer}.weight"][member] + params[f"dense.{layer}.bias"][member]
            outputs.append(values.T)
        return jnp.stack(outputs)

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        logits, raw_means, raw_widths = jnp.split(self.raw_outputs(params, inputs), 3, axis=1)
        return Components(
            log_weights=jax.nn.log_softmax(logits, axis=1),
            means=self.target_centre + self.target_scale * raw_means,
            sigmas=_bounded_sigmas(raw_widths, self.sigma_range_dex),
        )


@dataclass(frozen=True, kw_only=True)
class PopulationNetwork(Network):
    """One set of hidden layers, with a mixture head for each member of the ensemble and one output for a domain score.

    The score is ln(density of scrambled galaxies / density of training galaxies) for the features that a row has. A row
    is flagged past `domain_threshold`. With the score at d above `widening_onset`, every width gains
    `widening_dex` × d / (d + 6) in quadrature.
    """

    kind: ClassVar[str] = "population"
    members: int = 4
    hidden: tuple[int, ...] = (48, 48)
    components: int = 3
    sigma_range_dex: tuple[float, float] = (0.05, 1.0)
    domain_threshold: float = 3.0
    widening_onset: float = 1.5
    widening_dex: float = 0.6

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        params = glorot_layers(rng, "dense", [n_inputs, *self.hidden, 3 * self.members * self.components + 1])
        last_layer = f"dense.{len(self.hidden)}"
        params[f"{last_layer}.weight"] *= 0.1
        # The components start apart, so that they take the same roles in every head. These are views of the bias.
        _, mean_biases, _ = params[f"{last_layer}.bias"][:-1].reshape(3, self.members, self.components)
        mean_biases[:] = np.linspace(-3, 0, self.components)
        return params

    def heads(self, params: Params, inputs: jax.Array) -> tuple[Components, jax.Array]:
        """Return the mixture before any widening, and each row's domain score."""
        values = inputs.T
        for layer in range(len(self.hidden) + 1):
            values = smooth_ramp(values) if layer else values
            values = params[f"dense.{layer}.weight"].T @ values + params[f"dense.{layer}.bias"][:, None]
        logits, raw_means, raw_widths = values[:-1].reshape(3, self.members, self.components, -1)
        components = Components(
            log_weights=jax.nn.log_softmax(logits, axis=1),
            means=jnp.maximum(self.target_centre + self.target_scale * raw_means, LEAST_LOG_MHI),
            sigmas=_bounded_sigmas(raw_widths, self.sigma_range_dex),
        )
        return components, values[-1]

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        components, score = self.heads(params, inputs)
        # Adapting to a user's survey fits the masses, and must not do so by moving the score.
        excess = jnp.maximum(jax.lax.stop_gradient(score) - self.widening_onset, 0)
        widening_dex = self.widening_dex * excess / (excess + 6)
        return components._replace(sigmas=jnp.sqrt(components.sigmas**2 + widening_dex**2))

    def outside_domain(self, params: Params, inputs: jax.Array) -> jax.Array:
        _, score = self.heads(params, inputs)
        return score > self.domain_threshold


@dataclass(frozen=True, kw_only=True)
class AdaptedNetwork(Network):
    """A `base` network with its weights unchanged, between two small corrections.

    Before it, a zero point moves each of the base's features onto the scale that the base learnt. After it, a small
    network gives each galaxy a shift, a stretch and a tilt, which change every component:

        μ → μ + shift,    σ² → (stretch σ)² + gap variance,    w → w exp(tilt μ), renormalised.

    New features, which follow the base's, reach only this second correction. What one of them explains comes back as
    the gap variance in the rows that lack it.

    Every weight but the base's is in units of its prior's width, and with the corrections at zero the result is the
    base's. `zero_point_widths` has that width for each of the base's features, in standardised units.
    """

    kind: ClassVar[str] = "adapted"
    base: Any
    base_kind: str
    zero_point_widths: tuple[float, ...]
    hidden: int = 16

    def init(self, rng: np.random.Generator, n_inputs: int) -> Params:
        n_base_features = len(self.zero_point_widths)
        corrections = {
            "zero_points": np.zeros(n_base_features),
            "gap_variances": np.zeros(n_inputs // 2 - n_base_features),
            "constants": np.zeros(3),
            "slopes": np.zeros((n_inputs + self.hidden, 3)),
            "hidden": rng.standard_normal((n_inputs + 1, self.hidden)) / 2,  # The first row is the bias.
        }
        base = {BASE_PREFIX + name: value for name, value in self.base.init(rng, 2 * n_base_features).items()}
        return base | {name: value.astype(np.float32) for name, value in corrections.items()}

    def base_arguments(self, params: Params, inputs: jax.Array) -> tuple[Params, jax.Array]:
        """Return the base's weights, which get no gradient, and its inputs with the zero points applied."""
        widths = np.array(self.zero_point_widths, np.float32)
        scaled, reliability = (half[:, : len(widths)] for half in jnp.split(inputs, 2, axis=1))
        moved = scaled + reliability * widths * params["zero_points"]
        base_params = {
            name.removeprefix(BASE_PREFIX): value for name, value in params.items() if name.startswith(BASE_PREFIX)
        }
        return jax.lax.stop_gradient(base_params), jnp.concatenate([moved, reliability], axis=1)

    def prediction_pass(self, params: Params, inputs: jax.Array) -> Components:
        log_weights, means, sigmas = self.base.prediction_pass(*self.base_arguments(params, inputs))
        shift_dex, log_stretch, tilt = self._corrections(params, inputs)
        stretch = jnp.exp(jnp.clip(log_stretch, -LARGEST_LOG_STRETCH, LARGEST_LOG_STRETCH))
        _, reliability = jnp.split(inputs, 2, axis=1)
        gaps = 1 - reliability[:, len(self.zero_point_widths) :]
        gap_variance = GAP_VARIANCE_PRIOR_WIDTH_DEX2 * gaps @ jnp.maximum(params["gap_variances"], 0)
        return Components(
            log_weights=jax.nn.log_softmax(log_weights + jnp.clip(tilt, -LARGEST_TILT, LARGEST_TILT) * means, axis=1),
            means=means + shift_dex,
            sigmas=jnp.sqrt((stretch * sigmas) ** 2 + gap_variance),
        )

    def _corrections(self, params: Params, inputs: jax.Array) -> jax.Array:
        """Return the shift, ln(stretch) and tilt, shaped (3, galaxies): linear in the inputs and in one tanh layer."""
        is_new_feature = np.arange(inputs.shape[1] // 2) >= len(self.zero_point_widths)
        gains = np.tile(np.where(is_new_feature, NEW_FEATURE_GAIN, 1), 2).astype(np.float32)
        amplified = inputs * gains
        hidden = jnp.tanh(amplified @ params["hidden"][1:] / math.sqrt(np.sum(gains**2)) + params["hidden"][0])
        terms = jnp.concatenate([amplified, hidden * gains.max()], axis=1)
        return (params["constants"] * CONSTANT_PRIOR_WIDTHS + terms @ params["slopes"] * SLOPE_PRIOR_WIDTHS).T

    def outside_domain(self, params: Params, inputs: jax.Array) -> jax.Array | bool:
        return self.base.outside_domain(*self.base_arguments(params, inputs))
