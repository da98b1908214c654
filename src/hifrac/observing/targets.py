"""What is asked of a follow-up programme, and the targets that answer it."""

import math
from dataclasses import dataclass

import numpy as np

from hifrac.errors import HifracError
from hifrac.observing import detection
from hifrac.observing.access import describe_skipped
from hifrac.observing.blind_surveys import Exposure
from hifrac.observing.fields.placement import Placement
from hifrac.observing.telescopes import Telescope
from hifrac.totals.knowledge import HIPosterior, ModelledCatalog

RANKINGS = ("yield", "quantile", "gas-fraction")
MINUTES = (0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30, 45)
HOURS = (1, 1.5, 2, 3, 4, 6, 8, 12, 16, 24, 36, 50, 75, 100, 150, 200, 300, 500)


@dataclass(frozen=True)
class Ranking:
    """`yield` maximises detections. The others put gas-rich galaxies first, and observe each for long enough
    to detect it with chance 1 − `quantile`."""

    name: str = "yield"
    quantile: float = 0.16
    max_width_dex: float = math.inf  # of the central 68% interval

    def __post_init__(self) -> None:
        if self.name not in RANKINGS:
            raise HifracError(f"Unknown ranking {self.name!r}. --rank takes {', '.join(RANKINGS)}.")
        if not 0 < self.quantile < 1:
            raise HifracError(f"--quantile is a fraction between 0 and 1, such as 0.16; got {self.quantile}.")
        if not self.max_width_dex > 0:
            raise HifracError(f"--max-width is a positive width in dex; got {self.max_width_dex}.")

    @property
    def too_wide(self) -> str:
        return f"with an interval wider than {self.max_width_dex:g} dex"


@dataclass(frozen=True)
class Targets:
    """Rows of the catalogue, best first."""

    rows: np.ndarray
    minutes: np.ndarray  # on source or, in fields, the time on axis that would reach the same noise
    seconds: np.ndarray  # by the clock
    chances: np.ndarray
    placement: Placement | None = None  # None where each target has a pointing of its own

    @property
    def expected(self) -> float:
        return float(self.chances.sum(dtype=float))


NO_TARGETS = Targets(np.empty(0, int), np.empty(0), np.empty(0), np.empty(0))


def whole_seconds(hours: float) -> int:
    return math.floor(round(hours * 3600, 7))


def ladder_minutes(least: float, most: float) -> np.ndarray:
    """Round times on source, from the least to the most."""
    return np.unique(np.clip([0, *MINUTES, *np.multiply(HOURS, 60), most], least, most))


@dataclass(frozen=True)
class TargetRequest:
    """Everything but the budget."""

    sample: ModelledCatalog
    flags: np.ndarray  # bits of PlanFlag
    telescope: Telescope
    snr: float
    ranking: Ranking
    exposure: Exposure | None = None  # where every pointing is to have one time, or one noise
    centres: np.ndarray | None = None  # RA and Dec of the only fields to observe, shaped (fields, 2)

    def threshold(self, known: HIPosterior, minutes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return detection.threshold_in(known.galaxies, self.telescope, minutes, self.snr)

    def chances_at(self, known: HIPosterior, times: np.ndarray) -> np.ndarray:
        """Shaped (galaxies, times), for minutes on source in a row for each galaxy, or one row for all."""
        return np.column_stack([known.chance(*self.threshold(known, t)) for t in times.T]).astype(np.float32)

    def limits(self, dec: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the most minutes for fields at these declinations."""
        if self.exposure is not None:
            return (minutes := self.exposure.minutes_at(dec)), minutes
        return np.full(len(dec), self.telescope.min_minutes), np.full(len(dec), self.telescope.max_field_minutes)

    @property
    def least_seconds(self) -> int:
        """By the clock, for the shortest programme."""
        least = self.telescope.min_minutes if self.centres is None else self.limits(self.centres[:, 1])[0]
        return int(self.telescope.clock_seconds(least).sum())

    def no_target(self, skipped: dict[str, int], detail: str = "") -> HifracError:
        low, high = self.telescope.dec_range_deg
        hint = "" if self.centres is None else " A decimal RA in --field is in degrees."
        reasons = ", ".join(filter(None, [describe_skipped(skipped), detail]))
        return HifracError(
            f"No target is left for {self.telescope.name}, which sees declinations {low:+g}° to {high:+g}°. "
            f"Of {len(self.sample):,} rows: {reasons}.{hint}"
        )
