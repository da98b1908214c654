"""Refuse model inputs that leak the answer, because they come from the HI data.

`refuse_leaks` judges a column by its name, and `audit_features` by its values too. `measure_distance_leak` tests a
subtler leak for the paper's reproduction: among detections, distance alone says much about the HI mass.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from hifrac.catalogues.reading import ColumnReading
from hifrac.errors import HifracError, import_extra
from hifrac.fitting.linear import fit_linear
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX
from hifrac.keywords import keyword
from hifrac.surveys.survey import Survey
from hifrac.validation.splits import Split

# Each pattern is matched against a whole name in lower case, without punctuation or an error's prefix or suffix.
_LEAKING_NAMES = {
    "comes from the HI measurement": r"(log|lg)?(mhi|mgas|fhi).*|(log|lg)?gs|hi(flux|code|src|conf|status).*"
    r"|(sig)?(w50|w20|flux)|snr|rms",
    "comes from the match to the HI catalogue": r"agc(nr)?|objid|flag|(alfalfa|match).*",
    "is the HI centroid wherever the match found no galaxy": r"radeg|dedeg",
}
# Values are judged only with this many detections and as many non-detections, or twice as many rows for a fit.
_MIN_ROWS = 10
# The shares of rows that count as almost none, and as a good many.
_RARE_SHARE = 0.02
_COMMON_SHARE = 0.3
# Nothing optical predicts an HI mass to better than about 0.15 dex.
_MIN_PLAUSIBLE_SCATTER_DEX = 0.03


def refuse_leaks(names: Iterable[str], hi_outputs: Collection[str] = ()) -> None:
    """Raise an error if any name shows that its column comes from the HI data."""
    if reasons := [f"{name} {reason}" for name in names if (reason := leak_reason(name, hi_outputs))]:
        raise HifracError(f"{'; '.join(reasons)}: such a column cannot be an input")


def leak_reason(name: str, hi_outputs: Collection[str] = ()) -> str | None:
    """Return why a name bars a column, or None. `hi_outputs` are the columns that hifrac works out from HI data."""
    if name.lower().removesuffix("_input") in hi_outputs:
        return "is worked out from the HI data"
    bare_name = re.sub(r"^e_|_err$|[^a-z0-9]", "", name.lower())
    return next((reason for reason, pattern in _LEAKING_NAMES.items() if re.fullmatch(pattern, bare_name)), None)


def audit_features(survey: Survey, reading: ColumnReading, names: Sequence[str], hi_outputs: Collection[str]) -> None:
    """Raise an error if any of a survey's extra columns, with these `names`, comes from the HI data or is empty."""
    terms = dict(reading.terms)
    hi_columns = {name for key, term in reading.terms if key in ("log_mhi", "log_mhi_err") for name in term.columns()}
    for name in names:
        column = terms[EXTRA_COLUMN_PREFIX + name].columns()[0]
        refuse_leaks([column], hi_outputs)
        if column in hi_columns:
            raise HifracError(f"{name} is read for the HI measurement: such a column cannot be an input")
        values = survey.measurements.extra_columns[name][survey.scored]
        if not np.isfinite(values).any():
            raise HifracError(f"{keyword('features', name)}: that column of {survey.name} holds no numbers.")
        if reason := _leak_in_values(values, survey):
            raise HifracError(f"{name} must come from the HI data, since {reason}: such a column cannot be an input")


def _leak_in_values(values: np.ndarray, survey: Survey) -> str | None:
    """Return how a column's values in the scored rows give the HI data away, or None if they do not."""
    galaxies = survey.galaxies
    log_mhi = galaxies.log_mhi[survey.scored]
    is_detected = np.isfinite(log_mhi)
    if only_detections_have(np.isfinite(values), is_detected):
        return "only detections have it"
    if _separates_detections(values, is_detected):
        return "it tells every detection from every non-detection"
    distance_and_mass = np.column_stack([np.log10(galaxies.distance_mpc), galaxies.log_mstar])[survey.scored]
    if _restates_hi_mass(values, log_mhi, distance_and_mass):
        return f"it gives the HI mass to better than {_MIN_PLAUSIBLE_SCATTER_DEX} dex"
    return None


def only_detections_have(has_value: np.ndarray, is_detected: np.ndarray) -> bool:
    """Return whether merely having a value tells the outcome, as in a column that was joined from an HI catalogue."""
    if min(is_detected.sum(), (~is_detected).sum()) < _MIN_ROWS:
        return False
    return bool(has_value[~is_detected].mean() < _RARE_SHARE and has_value[is_detected].mean() > _COMMON_SHARE)


def _separates_detections(values: np.ndarray, is_detected: np.ndarray) -> bool:
    """Return whether the non-detections' values all lie to one side of the detections', or are all one filler."""
    detections = values[is_detected & np.isfinite(values)]
    non_detections = values[~is_detected & np.isfinite(values)]
    if min(len(detections), len(non_detections)) < _MIN_ROWS:
        return False
    is_filler = np.ptp(non_detections) == 0 and np.mean(detections == non_detections[0]) < _RARE_SHARE
    return bool(is_filler or detections.min() > non_detections.max() or detections.max() < non_detections.min())


def _restates_hi_mass(values: np.ndarray, log_mhi: np.ndarray, distance_and_mass: np.ndarray) -> bool:
    """Return whether the values or their logarithm make a linear fit of log M_HI almost exact.

    Given the logarithms of distance and stellar mass, a flux or a gas fraction is the HI mass in another form.
    """
    for candidate in values, np.log10(np.where(values > 0, values, np.nan)):
        rows = np.isfinite(candidate) & np.isfinite(log_mhi)
        if rows.sum() >= 2 * _MIN_ROWS:
            scatter_without = fit_linear(distance_and_mass[rows], log_mhi[rows]).sigma
            scatter_with = fit_linear(np.column_stack([distance_and_mass, candidate])[rows], log_mhi[rows]).sigma
            if scatter_with < min(_MIN_PLAUSIBLE_SCATTER_DEX, scatter_without / 3):
                return True
    return False


class DistanceLeak(NamedTuple):
    """How well a linear fit and boosted trees recover log distance from the inputs, on validation rows."""

    linear_r2: float
    trees_r2: float
    trees_rmse_dex: float


def measure_distance_leak(inputs: np.ndarray, distance_mpc: np.ndarray, split: Split, seed: int) -> DistanceLeak:
    """Try to recover distance from `inputs`, shaped (galaxies, features).

    Among detections, distance reveals the flux limit, so a model can score well with no physics in it.
    """
    log_distance = np.log10(distance_mpc)
    training_data = inputs[split.training], log_distance[split.training]
    trees = import_extra("sklearn.ensemble", "paper").HistGradientBoostingRegressor(
        learning_rate=0.25, max_iter=40, early_stopping=False, random_state=seed
    )
    # OpenMP's threads would spin while they wait for cores that other fits are using.
    with threadpool_limits(1, "openmp"):
        from_linear = fit_linear(*training_data).predict(inputs[split.validation]).mean()
        from_trees = trees.fit(*training_data).predict(inputs[split.validation])
    truth = log_distance[split.validation]
    linear_mse = float(np.mean((from_linear - truth) ** 2))
    trees_mse = float(np.mean((from_trees - truth) ** 2))
    variance = float(truth.var())
    return DistanceLeak(1 - linear_mse / variance, 1 - trees_mse / variance, trees_mse**0.5)
