"""Average the galaxies' scores over a sample, with 95% intervals, and test whether the predictions are calibrated.

`summarise` bootstraps its intervals. A plain bootstrap's are far too narrow on a handful of galaxies, so ours are
stretched as Student's t asks, and are never narrower than Gaussian residuals would give. The calibration tests at the
end integrate over each upper limit's range of PIT, and draw nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from scipy import special

from hifrac.validation.scores import GalaxyScores, SurveyScores

METRICS = ("mae", "rmse", "r2", "nll", "nll_gaussian", "crps", "coverage68", "coverage95")
HEADLINE_METRICS = ("nll", "coverage68", "coverage95", "mean_pit", "rmse")
# These are means over detections and limits alike. The other metrics use the detections alone.
_METRICS_OF_ALL_GALAXIES = ("nll", "nll_gaussian", "coverage68", "coverage95", "mean_pit", "mean_std")

RESAMPLES = 10_000
_BOOTSTRAP_SEED = 1601
# Every metric is a function of sums, so for speed a larger sample is resampled as this many random sets of galaxies.
_MAX_BOOTSTRAP_UNITS = 4096
_RESAMPLES_PER_BLOCK = 100
_INTERVAL_LEVELS = (0.025, 0.975)
_INTERVAL_SIGMAS = float(special.ndtri(0.975))

# A calibration test fails only if the gap is both too large for chance and large enough to matter.
_SIGNIFICANT_SIGMAS = 3.0
_COVERAGE_TOLERANCES = {0.68: 0.025, 0.95: 0.015}
_MEAN_PIT_TOLERANCE = 0.02


class Estimate(NamedTuple):
    """A score and its 95% interval.

    Attributes
    ----------
    value, low, high : float

    Examples
    --------
    >>> f"{Estimate(0.25, 0.241, 0.259):.3f}"
    '0.250 (0.241 to 0.259)'
    """

    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        if not np.isfinite(self.value):
            return "—"
        value, low, high = (format(number, spec) for number in self)
        return f"{value} ({low} to {high})" if np.isfinite(self.low) else value


@dataclass(frozen=True)
class Summary:
    """A sample's scores. Indexing it by a score's name gives an `Estimate`.

    Attributes
    ----------
    n, n_detections : int
        The number of galaxies that were scored, and of the detections among them.
    estimates : dict of str to Estimate
        All the galaxies give nll, nll_gaussian, coverage68, coverage95, mean_pit and mean_std. The detections alone
        give mae, rmse, r2, crps, and bias, which is predicted minus measured.

    Examples
    --------
    >>> hifrac.evaluate("examples/survey_simulated.csv").summary["nll"].value < 1
    True
    """

    n: int
    n_detections: int
    estimates: dict[str, Estimate]

    def __getitem__(self, metric: str) -> Estimate:
        return self.estimates[metric]


def summarise(scores: GalaxyScores, resamples: int = RESAMPLES) -> Summary:
    """Return the metrics of the scored galaxies. `resamples=0` skips the intervals."""
    scores = scores[scores.scored]
    summary = _with_bootstrap_intervals(_bootstrap(scores, resamples), scores)
    return _widen_for_small_samples(summary, scores) if resamples and len(scores) else summary


def paired_difference(first: GalaxyScores, second: GalaxyScores, resamples: int = RESAMPLES) -> Summary:
    """Return the first's metrics minus the second's, for two predictions of the same galaxies, resampled together."""
    in_both = first.scored & second.scored
    first_metrics = _bootstrap(first[in_both], resamples)
    second_metrics = _bootstrap(second[in_both], resamples)
    differences = {metric: values - second_metrics[metric] for metric, values in first_metrics.items()}
    return _with_bootstrap_intervals(differences, first[in_both], second[in_both])


def independent_difference(first: GalaxyScores, second: GalaxyScores, resamples: int = RESAMPLES) -> Summary:
    """Return the first's metrics minus the second's, for two separate samples. The counts are the first's."""
    first = first[first.scored]
    second = second[second.scored]
    differences = _bootstrap(first, resamples)
    for metric, values in _bootstrap(second, resamples).items():
        # Samples of one size get the same draws, so each resample is paired with its neighbour to be independent.
        differences[metric] = differences[metric] - np.append(values[0], np.roll(values[1:], 1))
    return _with_bootstrap_intervals(differences, first, second)


def _bootstrap(scores: GalaxyScores, resamples: int) -> dict[str, np.ndarray]:
    """Return each metric, shaped (1 + resamples,): its value for the sample itself, and then for each resample."""
    terms = _terms_of_sums(scores)
    sums = dict(zip(terms, _resampled_sums(list(terms.values()), resamples).T, strict=True))
    with np.errstate(divide="ignore", invalid="ignore"):
        per_detection = {name: total / sums["detections"] for name, total in sums.items()}
        truth_variance = per_detection["truth_squared"] - per_detection["truth"] ** 2
        return {
            **{metric: per_detection[metric] for metric in ("bias", "mae", "crps")},
            "rmse": np.sqrt(per_detection["mse"]),
            # R² is undefined where the measurements are all the same, to within rounding.
            "r2": 1 - per_detection["mse"] / np.where(truth_variance > 1e-6, truth_variance, np.nan),
            **{metric: sums[metric] / sums["galaxies"] for metric in _METRICS_OF_ALL_GALAXIES},
        }


def _terms_of_sums(scores: GalaxyScores) -> dict[str, np.ndarray]:
    """Return what each galaxy adds to the sums from which every metric follows."""
    is_detected = scores.is_detected
    # Centring keeps the variance accurate in single precision.
    centred_truth = scores.truth - (scores.truth[is_detected].mean() if is_detected.any() else 0)
    detection_terms = {
        "detections": 1.0,
        "bias": scores.residual,
        "mae": np.abs(scores.residual),
        "mse": scores.residual**2,
        "truth": centred_truth,
        "truth_squared": centred_truth**2,
        "crps": scores.crps,
    }
    return {name: np.where(is_detected, term, 0) for name, term in detection_terms.items()} | {
        "galaxies": np.ones(len(scores)),
        "nll": scores.nll,
        "nll_gaussian": scores.nll_gaussian,
        "coverage68": scores.covered(0.68),
        "coverage95": scores.covered(0.95),
        "mean_pit": (scores.pit_low + scores.pit_high) / 2,
        "mean_std": scores.std,
    }


def _resampled_sums(terms: list[np.ndarray], resamples: int) -> np.ndarray:
    """Return the terms' sums, shaped (1 + resamples, terms). For speed, resampling is a product with counts."""
    units = np.stack(terms, axis=1)
    sums = [units.sum(axis=0, keepdims=True)]
    if len(units) > _MAX_BOOTSTRAP_UNITS:
        unit_of_galaxy = np.random.default_rng(_BOOTSTRAP_SEED).permutation(len(units)) % _MAX_BOOTSTRAP_UNITS
        units = np.stack([np.bincount(unit_of_galaxy, term) for term in terms], axis=1)
    if len(units) > 1:
        units = units.astype(np.float32)
        with np.errstate(invalid="ignore"):
            sums += [counts.astype(np.float32) @ units for counts in _draw_counts(len(units), resamples)]
    return np.concatenate(sums)


@lru_cache(maxsize=4)
def _draw_counts(n_units: int, resamples: int) -> list[np.ndarray]:
    """Return how often each unit is drawn, in blocks shaped (resamples, units) that fit the processor's cache."""
    rng = np.random.default_rng(_BOOTSTRAP_SEED)
    blocks = []
    for start in range(0, resamples, _RESAMPLES_PER_BLOCK):
        size = min(_RESAMPLES_PER_BLOCK, resamples - start)
        drawn = rng.integers(n_units, size=(size, n_units)) + n_units * np.arange(size)[:, None]
        blocks.append(np.bincount(drawn.ravel(), minlength=drawn.size).reshape(size, -1).astype(np.uint8))
    return blocks


def _with_bootstrap_intervals(metrics: dict[str, np.ndarray], *samples: GalaxyScores) -> Summary:
    """Return the summary of `_bootstrap`'s metrics. The first sample gives the counts, and the smallest the stretch."""
    detection_counts = [int(sample.is_detected.sum()) for sample in samples]
    estimates = {}
    for metric, values in metrics.items():
        n = min(map(len, samples)) if metric in _METRICS_OF_ALL_GALAXIES else min(detection_counts)
        estimates[metric] = Estimate(float(values[0]), *_stretched_percentiles(values[0], values[1:], n))
    return Summary(len(samples[0]), detection_counts[0], estimates)


def _stretched_percentiles(value: float, resampled: np.ndarray, n: int) -> tuple[float, float]:
    """Return the percentile interval, stretched about `value` by (t / z) √(n / (n − 1)) for a sample of n."""
    resampled = resampled[np.isfinite(resampled)]
    if n < 2 or not len(resampled):
        return np.nan, np.nan
    stretch = special.stdtrit(n - 1, _INTERVAL_LEVELS[1]) / _INTERVAL_SIGMAS * (n / (n - 1)) ** 0.5
    low, high = value + stretch * (np.quantile(resampled, _INTERVAL_LEVELS) - value)
    return float(low), float(high)


def _widen_for_small_samples(summary: Summary, scores: GalaxyScores) -> Summary:
    """Widen the intervals to what theory gives, since resampling cannot draw the outliers that a sample lacks."""
    terms = _terms_of_sums(scores)
    n_detections = summary.n_detections
    estimates = {}
    for metric, (value, low, high) in summary.estimates.items():
        if metric in ("coverage68", "coverage95", "mean_pit"):
            low, high = wilson_interval(terms[metric])
        elif metric in ("nll", "nll_gaussian"):
            # Under a calibrated Gaussian, a detection's NLL has a variance of ½.
            half_width = _INTERVAL_SIGMAS * (n_detections / 2) ** 0.5 / summary.n
            low = np.minimum(low, value - half_width)
            high = np.maximum(high, value + half_width)
        elif metric in ("mae", "rmse", "crps") and n_detections:
            # A width s that is measured from n Gaussian residuals has n s² / σ² ~ χ² with n degrees of freedom.
            chi_squared = special.chdtri(n_detections, 1 - np.array(_INTERVAL_LEVELS))
            gaussian_high, gaussian_low = value * np.sqrt(n_detections / chi_squared)
            low = np.minimum(np.maximum(low, 0), gaussian_low)
            high = np.maximum(high, gaussian_high)
        elif metric == "r2":
            high = np.minimum(high, 1)
        estimates[metric] = Estimate(value, float(low), float(high))
    return Summary(summary.n, n_detections, estimates)


def wilson_interval(shares: np.ndarray) -> tuple[float, float]:
    """Return Wilson's 95% interval for the mean p of values from 0 to 1.

    With k = z² / n, its ends are (p + k/2 ± √(k p (1 − p) + k²/4)) / (1 + k). Fractions scatter less than zeros and
    ones do, so n is the number of binomial trials that would give the mean the same variance.
    """
    padded = np.append(shares, [0, 1])  # Values that happen to agree must not look exact.
    n_trials = len(shares) * padded.mean() * (1 - padded.mean()) / padded.var()
    p = shares.mean()
    k = _INTERVAL_SIGMAS**2 / n_trials
    half_width = np.sqrt(k * p * (1 - p) + k**2 / 4)
    low, high = np.clip((p + k / 2 + np.array([-half_width, half_width])) / (1 + k), 0, 1)
    return float(low), float(high)


class BinSummary(NamedTuple):
    """The scores of the galaxies whose quantity lies from `low` to `high`."""

    low: float
    high: float
    median: float
    summary: Summary


def summarise_in_bins(scores: GalaxyScores, quantity: np.ndarray, n_bins: int = 3) -> list[BinSummary]:
    """Return the scores in equally filled bins of a quantity, leaving out any bin that ties leave empty."""
    is_usable = scores.scored & np.isfinite(quantity)
    if not is_usable.any():
        return []
    edges = np.quantile(quantity[is_usable], np.linspace(0, 1, n_bins + 1))
    bins = []
    for number, (low, high) in enumerate(pairwise(edges), 1):
        in_bin = is_usable & (quantity >= low) & (quantity <= high if number == n_bins else quantity < high)
        if in_bin.any():
            summary = summarise(scores[in_bin], resamples=1000)
            bins.append(BinSummary(float(low), float(high), float(np.median(quantity[in_bin])), summary))
    return bins


def metrics_row(
    summary: Summary, *, model: str, inputs: str, split: str, variant: str = "base", target: str = "log_mhi"
) -> dict[str, Any]:
    """Return one row of metrics.csv, with None for a score that does not apply."""
    row: dict[str, Any] = {"model": model, "inputs": inputs, "variant": variant, "target": target}
    row |= {"split": split, "n": summary.n}
    for metric in METRICS:
        for suffix, value in zip(("", "_low", "_high"), summary[metric], strict=True):
            row[metric + suffix] = round(value, 6) if np.isfinite(value) else None
    return row


def metrics_table(rows: list[dict[str, Any]]) -> pa.Table:
    """Return the rows of `metrics_row` as a table, in which a column that is all blank is still numeric."""
    table = pa.Table.from_pylist(rows)
    fields = (field.with_type(pa.float64()) if pa.types.is_null(field.type) else field for field in table.schema)
    return table.cast(pa.schema(fields))


def evaluation_metrics(
    results: Mapping[str, SurveyScores], summaries: Mapping[str, Summary], log_mstar: np.ndarray
) -> pa.Table:
    """Return `evaluate`'s metrics.csv: each model's scores for the mass, for the gas fraction, and with errors."""
    rows = []
    for label, result in results.items():
        keys = {"model": label, "inputs": "all", "split": "all"}
        rows.append(metrics_row(summaries[label], **keys))
        rows.append(metrics_row(summarise(result.scores.shifted(-log_mstar)), target="log_gs", **keys))
        if result.with_errors is not None:
            rows.append(metrics_row(summarise(result.with_errors), variant="with_errors", **keys))
    return metrics_table(rows)


class CalibrationCheck(NamedTuple):
    """The outcome of `check_calibration`, with a sentence for each test that failed."""

    passed: bool
    problems: Sequence[str]


def check_calibration(scores: GalaxyScores) -> CalibrationCheck:
    """Test the 68% and 95% coverage and the mean PIT against their nominal values."""
    scores = scores[scores.scored & np.isfinite(scores.pit_high)]
    if not len(scores):
        return CalibrationCheck(False, ["No galaxy has both a predicted distribution and HI data."])

    def is_too_large(gap: float, variance_per_galaxy: float, tolerance: float) -> bool:
        return abs(gap) > max(tolerance, _SIGNIFICANT_SIGMAS * np.sqrt(variance_per_galaxy / len(scores)))

    problems = []
    for nominal, tolerance in _COVERAGE_TOLERANCES.items():
        observed = scores.covered(nominal).mean()
        if is_too_large(observed - nominal, nominal * (1 - nominal), tolerance):
            problems.append(f"The {nominal:.0%} intervals hold {observed:.1%} of the galaxies.")
    mean_pit = (scores.pit_low + scores.pit_high).mean() / 2
    # A calibrated PIT is uniform, with a mean of 1/2 and a variance of 1/12.
    if is_too_large(mean_pit - 0.5, 1 / 12, _MEAN_PIT_TOLERANCE):
        side = "low" if mean_pit > 0.5 else "high"
        problems.append(f"The mean PIT is {mean_pit:.2f}, not 0.50: the predictions are too {side}.")
    return CalibrationCheck(not problems, problems)


def reliability(scores: GalaxyScores, levels: np.ndarray) -> np.ndarray:
    """Return the share of galaxies at or below each predicted quantile. Perfect calibration gives `levels`."""
    scores = scores[scores.scored]
    return np.array([scores.pit_below(level).mean() for level in levels])


def coverage(scores: GalaxyScores, confidences: np.ndarray) -> np.ndarray:
    """Return the share of galaxies inside each central interval."""
    return reliability(scores, (1 + confidences) / 2) - reliability(scores, (1 - confidences) / 2)


def pit_histogram(scores: GalaxyScores, n_bins: int) -> np.ndarray:
    """Return the density of the PIT in equal bins from 0 to 1. Perfect calibration gives ones."""
    inner_edges = np.linspace(0, 1, n_bins + 1)[1:-1]
    return np.diff(reliability(scores, inner_edges), prepend=0, append=1) * n_bins
