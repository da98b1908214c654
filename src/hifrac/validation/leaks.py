"""The feature audit by value, for a column whose name does not give it away."""

from collections.abc import Collection, Sequence

import numpy as np

from hifrac.catalogues.reading import ColumnReading
from hifrac.errors import HifracError
from hifrac.fitting.linear import fit_linear
from hifrac.galaxies.features import Galaxies
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX
from hifrac.surveys.survey import Survey
from hifrac.validation.audit import refuse_leaks

FEWEST_ROWS = 10
# Nothing optical foretells an HI mass to better than about 0.15 dex.
LEAST_HONEST_SCATTER_DEX = 0.03


def only_detections_have(values: np.ndarray, detected: np.ndarray) -> bool:
    """As with a column joined from an HI catalogue, whose mere presence tells the outcome."""
    known = np.isfinite(values)
    if min(detected.sum(), (~detected).sum()) < FEWEST_ROWS:
        return False
    return bool(known[~detected].mean() < 0.02 and known[detected].mean() > 0.3)


def _separates(values: np.ndarray, detected: np.ndarray) -> bool:
    seen, missed = (values[rows & np.isfinite(values)] for rows in (detected, ~detected))
    if min(len(seen), len(missed)) < FEWEST_ROWS:
        return False
    one_filler = np.ptp(missed) == 0 and np.mean(seen == missed[0]) < 0.02
    return bool(one_filler or seen.min() > missed.max() or seen.max() < missed.min())


def _restates_mass(values: np.ndarray, log_mhi: np.ndarray, others: np.ndarray) -> bool:
    """With distance and stellar mass at hand, a flux or a gas fraction is the HI mass in another form."""
    for form in values, np.log10(np.where(values > 0, values, np.nan)):
        rows = np.isfinite(form) & np.isfinite(log_mhi)
        if rows.sum() >= 2 * FEWEST_ROWS:
            without = fit_linear(others[rows], log_mhi[rows]).sigma
            scatter = fit_linear(np.column_stack([others, form])[rows], log_mhi[rows]).sigma
            if scatter < min(LEAST_HONEST_SCATTER_DEX, without / 3):
                return True
    return False


def _refuse_leaking_values(name: str, values: np.ndarray, galaxies: Galaxies, rows: np.ndarray) -> None:
    values, log_mhi = values[rows], galaxies.log_mhi[rows]
    others = np.column_stack([np.log10(galaxies.distance_mpc), galaxies.log_mstar])[rows]
    detected = np.isfinite(log_mhi)
    if only_detections_have(values, detected):
        reason = "only detections have it"
    elif _separates(values, detected):
        reason = "it tells every detection from every non-detection"
    elif _restates_mass(values, log_mhi, others):
        reason = f"it gives the HI mass to better than {LEAST_HONEST_SCATTER_DEX} dex"
    else:
        return
    raise HifracError(f"{name} must come from the HI data, since {reason}: such a column cannot be an input")


def audit_features(survey: Survey, reading: ColumnReading, raw: Sequence[str], from_hi: Collection[str]) -> None:
    """Refuse any of the `raw` columns that gives the answer away. `from_hi` is that of `refuse_leaks`."""
    hi_columns = {name for key, term in reading.terms if key in ("log_mhi", "log_mhi_err") for name in term.columns()}
    for name in raw:
        column = dict(reading.terms)[EXTRA_COLUMN_PREFIX + name].columns()[0]
        refuse_leaks([column], from_hi)
        if column in hi_columns:
            raise HifracError(f"{name} is read for the HI measurement: such a column cannot be an input")
        values = survey.measurements.extra_columns[name]
        if not np.isfinite(values[survey.scored]).any():
            raise HifracError(f"--feature {name}: that column of {survey.name} holds no numbers.")
        _refuse_leaking_values(name, values, survey.galaxies, survey.scored)
