"""Whether intervals hold as many galaxies as they claim. Upper limits are integrated over, not drawn."""

from typing import NamedTuple

import numpy as np

from hifrac.validation.scores import GalaxyScores

# A gap must pass both bars to count: too large for chance, and large enough to matter.
STANDARD_ERRORS = 3.0
COVERAGE_TOLERANCE = {0.68: 0.025, 0.95: 0.015}
MEAN_PIT_TOLERANCE = 0.02


def reliability(scores: GalaxyScores, levels: np.ndarray) -> np.ndarray:
    """The share of galaxies at or below each predicted quantile. Perfect calibration returns `levels`."""
    scores = scores[scores.scored]
    return np.array([scores.pit_below(level).mean() for level in levels])


def coverage(scores: GalaxyScores, confidences: np.ndarray) -> np.ndarray:
    """The share of galaxies inside each central interval."""
    return reliability(scores, (1 + confidences) / 2) - reliability(scores, (1 - confidences) / 2)


def pit_histogram(scores: GalaxyScores, n_bins: int = 20) -> np.ndarray:
    """The density of the PIT in equal bins on [0, 1]. Perfect calibration gives ones."""
    inner_edges = np.linspace(0, 1, n_bins + 1)[1:-1]
    return np.diff(reliability(scores, inner_edges), prepend=0, append=1) * n_bins


class CalibrationCheck(NamedTuple):
    """`problems` holds a sentence for each test that failed."""

    passed: bool
    problems: list[str]


def check_calibration(scores: GalaxyScores) -> CalibrationCheck:
    """Test the 68% and 95% coverage and the mean PIT against their nominal values."""
    scores = scores[scores.scored & np.isfinite(scores.pit_high)]
    if not len(scores):
        return CalibrationCheck(False, ["No galaxy has both a predicted distribution and HI data."])

    def misses(gap: float, variance: float, tolerance: float) -> bool:
        return abs(gap) > max(tolerance, STANDARD_ERRORS * np.sqrt(variance / len(scores)))

    problems = []
    for nominal, tolerance in COVERAGE_TOLERANCE.items():
        held = scores.covered(nominal).mean()
        if misses(held - nominal, nominal * (1 - nominal), tolerance):
            problems.append(f"The {nominal:.0%} intervals hold {held:.1%} of the galaxies.")
    mean_pit = (scores.pit_low + scores.pit_high).mean() / 2
    if misses(mean_pit - 0.5, 1 / 12, MEAN_PIT_TOLERANCE):
        side = "low" if mean_pit > 0.5 else "high"
        problems.append(f"The mean PIT is {mean_pit:.2f}, not 0.50: the predictions are too {side}.")
    return CalibrationCheck(not problems, problems)
