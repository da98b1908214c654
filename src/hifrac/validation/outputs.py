"""The columns that `evaluate` appends: a prediction's, and how each galaxy's HI compares with it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from hifrac.galaxies.flags import Flag
from hifrac.models.mixture import MIXTURE_CHUNK_ROWS
from hifrac.models.model import Model
from hifrac.models.outputs import PREDICTION_COLUMNS, Predicted
from hifrac.models.predictor import predict_chunk
from hifrac.surveys.survey import Survey
from hifrac.tables.new_columns import OutputColumn, OutputColumns, as_labels
from hifrac.threads import map_chunks
from hifrac.validation.centre import CENTRE_COLUMN, Centre
from hifrac.validation.classical import CLASSICAL_BASES, CLASSICAL_FEATURES, shipped_refit
from hifrac.validation.deficiency import BASES, Expected, from_size_and_luminosity, in_sigmas


@dataclass(frozen=True)
class Compared(Predicted):
    """`value` is the measurement or the limit, and `share_below` the predicted probability under it."""

    value: np.ndarray
    share_below: np.ndarray
    expected: Expected
    classical: Expected
    centre: Centre | None

    def share_if(self, measured: bool) -> np.ndarray:
        return np.where(np.isfinite(self.galaxies.log_mhi) == measured, self.share_below, np.nan)


def _kind_of_value(rows: Compared) -> pa.Array:
    cases = np.isfinite(rows.galaxies.log_mhi), np.isfinite(rows.value)
    return as_labels(np.select(cases, (1, 2)), ("", "measured", "limit"))


_COMPARISON: list[OutputColumn[Compared]] = [
    OutputColumn("hi_value", "measured; or limit, where hi_deficiency is a lower bound", _kind_of_value, pa.string(),
                 main="HI"),
    OutputColumn("hi_quantile", "Share of galaxies with these optical properties that have less HI than was measured",
                 lambda rows: rows.share_if(measured=True)),
    OutputColumn("hi_sigma", "hi_quantile as a Gaussian deviate: negative for HI-poor, positive for HI-rich",
                 lambda rows: in_sigmas(rows.share_if(measured=True)), main=r"$\Delta/\sigma$"),
    OutputColumn("hi_quantile_limit", "Upper bound on hi_quantile, for a non-detection",
                 lambda rows: rows.share_if(measured=False)),
    OutputColumn("hi_sigma_limit", "Upper bound on hi_sigma, for a non-detection",
                 lambda rows: in_sigmas(rows.share_if(measured=False))),
    OutputColumn("hi_expected", "Median log10(M_HI/Msun) of field galaxies of this size and luminosity that have gas",
                 lambda rows: rows.expected.log_mhi),
    OutputColumn("hi_deficiency", "hi_expected minus the measurement or limit, dex",
                 lambda rows: rows.expected.log_mhi - rows.value, main="Deficiency"),
    OutputColumn("hi_deficiency_scatter", "Half the 68% range of hi_deficiency among such galaxies, dex",
                 lambda rows: rows.expected.scatter_dex),
    OutputColumn("hi_deficiency_basis", "The inputs that hi_expected rests on",
                 lambda rows: as_labels(rows.expected.basis, BASES), pa.string()),
    OutputColumn("hi_expected_classical", "Mean log10(M_HI/Msun) of field spirals of this D25 and type, by our refit",
                 lambda rows: rows.classical.log_mhi),
    OutputColumn("hi_deficiency_classical", "hi_expected_classical minus the measurement or limit, dex",
                 lambda rows: rows.classical.log_mhi - rows.value, main="Classical"),
    OutputColumn("hi_deficiency_classical_scatter", "Its standard deviation among field spirals, dex",
                 lambda rows: rows.classical.scatter_dex),
    OutputColumn("hi_deficiency_classical_basis", "The inputs that hi_expected_classical rests on",
                 lambda rows: as_labels(rows.classical.basis, CLASSICAL_BASES), pa.string()),
    OutputColumn(CENTRE_COLUMN, "Angle from the centre that was given",
                 lambda rows: rows.centre and rows.centre.angle_deg(rows.galaxies.ra, rows.galaxies.dec), unit="deg"),
]  # fmt: skip
EVALUATION_COLUMNS = OutputColumns[Any](
    PREDICTION_COLUMNS.marker,
    [*PREDICTION_COLUMNS.columns, *(replace(column, beside="hi_value") for column in _COMPARISON)],
)


def compare_each_galaxy(model: Model, survey: Survey, centre: Centre | None = None) -> pa.Table:
    def one_chunk(rows: np.ndarray) -> pa.Table:
        measurements = survey.rows(rows)
        predicted = predict_chunk(model, measurements)
        galaxies = predicted.galaxies
        value = np.where(np.isfinite(galaxies.log_mhi), galaxies.log_mhi, galaxies.log_mhi_limit)
        share_below = model.forecast(measurements).mixture.cdf(value)
        usable = ~Flag.barred(predicted.flags)
        expected = from_size_and_luminosity(model, galaxies, usable)
        classical = shipped_refit().expected(np.where(usable, galaxies.feature_matrices(CLASSICAL_FEATURES)[0], np.nan))
        found = value, share_below, expected, classical, centre
        return EVALUATION_COLUMNS.table(Compared(predicted.masses, galaxies, predicted.flags, model.label, *found))

    rows = np.arange(len(survey))
    return pa.concat_tables(map_chunks(one_chunk, [rows], MIXTURE_CHUNK_ROWS, "Comparing each galaxy", len(rows)))
