"""From named features, any of which may be missing or noisy, to a network's inputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hifrac.errors import HifracError

# Wild values in a catalogue should not swamp a network.
LARGEST_SCALED_VALUE = 10.0


@dataclass(frozen=True)
class Scaling:
    """Standardisation, fitted on training rows alone.

    With `fill`, a gap takes that value. Without it, each feature has a second input, its reliability: 1 for an
    exact value, falling with its error, and 0 for a gap. `low` and `high` bound the training data.
    """

    names: tuple[str, ...]
    centre: tuple[float, ...]
    scale: tuple[float, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    fill: tuple[float, ...] | None = None

    @classmethod
    def fit(cls, names: Sequence[str], values: np.ndarray, *, fill_gaps: bool = False) -> "Scaling":
        """`values` is (features, galaxies), with NaN for gaps. `fill_gaps` fills them with medians."""
        values = np.where(np.isfinite(values), values, np.nan).astype(float)
        if empty := [name for name, row in zip(names, values, strict=True) if np.isnan(row).all()]:
            raise HifracError(f"No training row has a value for {', '.join(empty)}.")
        low, median, high = np.nanquantile(values, [0.0002, 0.5, 0.9998], axis=1)
        if fill_gaps:
            values = np.where(np.isnan(values), median[:, None], values)
        # Clipped, since a few absurd errors would otherwise squeeze a whole column to zero.
        values = np.clip(values, *np.nanquantile(values, [0.002, 0.998], axis=1, keepdims=True))
        centre, scale = np.nanmean(values, axis=1), np.nanstd(values, axis=1)
        parts = centre, np.where(scale > 1e-12, scale, 1), low, high
        centre, scale, low, high = (tuple(part.tolist()) for part in parts)
        return cls(tuple(names), centre, scale, low, high, tuple(median.tolist()) if fill_gaps else None)

    @property
    def n_inputs(self) -> int:
        return len(self.names) * (1 if self.fill else 2)

    def inputs(self, values: Any, errors: Any = 0.0) -> Any:
        """Network inputs (galaxies, inputs) from values and errors (features, galaxies), in NumPy or JAX."""
        xp = values.__array_namespace__()
        centre, scale = (np.array(part, np.float32)[:, None] for part in (self.centre, self.scale))
        known = xp.isfinite(values)
        values = xp.where(known, values, np.array(self.fill or self.centre, np.float32)[:, None])
        scaled = xp.clip((values - centre) / scale, -LARGEST_SCALED_VALUE, LARGEST_SCALED_VALUE)
        if self.fill:
            return scaled.T.astype(np.float32)
        reliability = known / (1 + (errors / scale) ** 2)
        return xp.concatenate([scaled * reliability, reliability]).T.astype(np.float32)
