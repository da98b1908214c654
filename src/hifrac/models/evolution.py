"""How HI mass at fixed rest-frame properties changes with redshift, beyond the training surveys' reach."""

import math
from dataclasses import dataclass

import numpy as np

# From here on, the prior is a good part of a row's interval.
FLAGGED_ERROR_DEX = 0.05


@dataclass(frozen=True)
class Evolution:
    """M_HI goes as (1 + z)^α from the `redshift` of a model's own galaxies, with α = `mean` ± `sigma` for all galaxies.

    At z = 0.36 the default's 95% range is −0.26 to +0.50 dex. That holds the stacks of Sinigaglia et al. 2022 and
    Bianchetti et al. 2025, which find more gas than today, and of Bera et al. 2023, who find less.
    """

    redshift: float = 0.027
    mean: float = 1.0
    sigma: float = 1.6

    def shift_and_error_dex(self, redshift: np.ndarray, alpha: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`alpha` is the user's own, or NaN for the prior. A row with no redshift is taken to be at the model's."""
        lever = np.log10(1 + redshift, dtype=np.float32) - np.float32(math.log10(1 + self.redshift))
        lever, is_open = np.where(np.isnan(lever), 0, lever), np.isnan(alpha)
        return np.where(is_open, self.mean, alpha).astype(np.float32) * lever, np.where(is_open, self.sigma * lever, 0)
