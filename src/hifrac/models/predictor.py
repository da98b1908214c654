"""The way from a table's inputs through a model file to results, a chunk of rows at a time."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import jax
import numpy as np
import pyarrow as pa

from hifrac import __version__
from hifrac.catalogues.boundary import to_measurements
from hifrac.catalogues.options import ReadingOptions
from hifrac.catalogues.reading import ColumnReading, read_columns
from hifrac.galaxies.features import (
    DISTANCE_FEATURE,
    SCALE_FEATURES,
    Galaxies,
    catalogue_needs,
    derive,
    extra_column_names,
)
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.measurements import Measurements
from hifrac.models import inference
from hifrac.models.evolution import FLAGGED_ERROR_DEX
from hifrac.models.file import ModelFile
from hifrac.models.inference import MassSummary
from hifrac.models.mixture import Mixture, mixture_of
from hifrac.models.outputs import PREDICTION_COLUMNS, Predicted
from hifrac.tables.new_columns import MODEL_COLUMN
from hifrac.tables.source import OpenCatalog, open_catalog
from hifrac.threads import CHUNK_ROWS, map_chunks

# Deriving features takes many short steps, between which threads wait for Python's lock.
PREDICTED_AT_ONCE = 2 * CHUNK_ROWS


@dataclass(frozen=True)
class Forecast:
    """Each row's distribution of log10 M_HI (NaN for none), its physical quantities, and its `Flag` bits."""

    mixture: Mixture
    galaxies: Galaxies
    flags: np.ndarray
    model_label: str = ""
    shared_error_dex: np.ndarray | float = 0.0  # the part of each width that is common to a catalogue's galaxies


class Predictor:
    """What the commands use of a `Model`, which adds the public methods."""

    def __init__(self, file: ModelFile, stored_sha256: str | None = None) -> None:
        self.file, self._stored_sha256 = file, stored_sha256
        self._structure = inference.Structure.of(file)

    def __reduce__(self) -> tuple:
        return type(self), (self.file, self._stored_sha256)

    @cached_property
    def label(self) -> str:
        """The name, and the start of the file's SHA-256."""
        return f"{self.file.name}@{(self._stored_sha256 or self.file.sha256())[:8]}"

    @property
    def features(self) -> tuple[str, ...]:
        """The names of the inputs that it can use."""
        return self.file.scaling.names

    @property
    def raw_columns(self) -> tuple[str, ...]:
        """The table's own columns that this model takes as they stand."""
        return extra_column_names(self.features)

    @property
    def needs(self) -> tuple[str, ...]:
        """What a table must hold besides `raw_columns`, in the words of `read_columns`."""
        return catalogue_needs(self.features)

    def forecast(self, inputs: Mapping[str, np.ndarray] | Measurements) -> Forecast:
        """Each row's distribution, from inputs that are already in hifrac's names and units.

        Parameters
        ----------
        inputs : dict of str to ndarray, or Measurements
            One array for each input. Nothing is recognised or cross-checked; `distribution` does that for a table.

        Returns
        -------
        Forecast
            The ``mixture``, the derived quantities in ``galaxies``, and the ``flags`` as bits.

        Examples
        --------
        >>> import numpy as np
        >>> len(hifrac.load().forecast({"log_mstar": np.array([9.0, 10.0])}).mixture)
        2
        """
        measurements = inputs if isinstance(inputs, Measurements) else to_measurements(inputs)
        return forecast_galaxies(self, derive(measurements))

    def _beyond_training(self, galaxies: Galaxies) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The shift for evolution, the shared error that it and the catalogue's aperture add, and the flags."""
        if not self.needs or self.file.describes == "detections":  # Such a model has learnt its own trend.
            none = np.zeros(len(galaxies), np.float32)
            return none, galaxies.aperture_err_dex if self.needs else none, none.astype(np.uint32)
        shift_dex, error_dex = self.file.evolution.shift_and_error_dex(galaxies.redshift, galaxies.evolution)
        flags = Flag.EVOLUTION.where((abs(error_dex) > FLAGGED_ERROR_DEX) & ~Flag.barred(galaxies.flags))
        return shift_dex, np.sqrt(error_dex**2 + galaxies.aperture_err_dex**2), flags

    @cached_property
    def _device_params(self) -> Any:
        return jax.device_put(self.file.params)

    def _run(self, kernel: inference.Kernel, galaxies: Galaxies) -> tuple[Any, np.ndarray]:
        """A kernel's results, and the flags that the inputs raise."""
        values, errors = galaxies.feature_arrays(self.features)
        named = dict(zip(self.features, values, strict=True))
        scales = [named[name] for name in SCALE_FEATURES if name in named] or values
        lacking = ~(reduce(np.logical_or, map(np.isfinite, scales)) & np.isfinite(named.get(DISTANCE_FEATURE, 0)))
        flags = galaxies.flags | Flag.NO_INPUT.where(lacking & ~Flag.barred(galaxies.flags))
        shift_dex, shared_dex, more_flags = self._beyond_training(galaxies)
        added_dex = np.sqrt(shared_dex**2 + galaxies.mass_err_dex**2) if self.needs else shared_dex
        block = inference.Block(values, errors, shift_dex, added_dex, galaxies.log_mstar)
        return inference.run(kernel, self._structure, self._device_params, block), flags | more_flags


def forecast_galaxies(model: Predictor, galaxies: Galaxies) -> Forecast:
    (components, model_flags), flags = model._run(inference.components_and_flags, galaxies)
    mixture = mixture_of(components._replace(means=_blanked(components.means, flags)))
    shared_dex = np.hypot(model.file.calibration.shared_error_dex, model._beyond_training(galaxies)[1])
    return Forecast(mixture, galaxies, _merged(flags, model_flags), model.label, shared_dex)


def predict_moments(model: Predictor, measurements: Measurements) -> np.ndarray:
    return _blanked(*model._run(inference.mean_and_std, derive(measurements)))


def read_inputs(model: Predictor, source: OpenCatalog, options: ReadingOptions) -> ColumnReading:
    reading = read_columns(source, options, raw=model.raw_columns, need=model.needs)
    reading.announce()
    return reading


def provenance_of(model: Predictor, reading: ColumnReading) -> dict[str, str]:
    return {"hifrac_version": __version__, MODEL_COLUMN: model.label, "hifrac_columns": reading.describe()}


def predict_chunk(model: Predictor, measurements: Measurements) -> Predicted:
    galaxies = derive(measurements)
    (masses, model_flags), flags = model._run(inference.summary_and_flags, galaxies)
    masses = MassSummary(*(_blanked(part, flags) for part in masses))
    return Predicted(masses, galaxies, _merged(flags, model_flags), model.label)


def predict_batches(
    model: Predictor, source: OpenCatalog, reading: ColumnReading
) -> Iterator[tuple[pa.RecordBatch, pa.Table]]:
    """Stream the source in order, as pairs of its rows and their output columns."""

    def one_chunk(rows: pa.RecordBatch) -> tuple[pa.RecordBatch, pa.Table]:
        return rows, PREDICTION_COLUMNS.table(predict_chunk(model, to_measurements(reading.apply(rows))))

    return map_chunks(one_chunk, source.batches(), PREDICTED_AT_ONCE, "Predicting", source.n_rows)


def predict_table(model: Predictor, source: OpenCatalog, reading: ColumnReading) -> pa.Table:
    tables = [new for _, new in predict_batches(model, source, reading)]
    return pa.concat_tables(tables or [PREDICTION_COLUMNS.schema.empty_table()])


def predict_frame(model: Predictor, reading: ColumnReading, frame: Any) -> Any:
    with open_catalog(frame[[name for name in frame.columns if str(name) in reading.source_columns]]) as source:
        return PREDICTION_COLUMNS.added_to(frame, predict_table(model, source, reading))


def _blanked(results: np.ndarray, flags: np.ndarray) -> np.ndarray:
    no_result = Flag.barred(flags)
    return np.where(no_result, np.nan, results) if no_result.any() else results


def _merged(input_flags: np.ndarray, model_flags: np.ndarray) -> np.ndarray:
    """What the model says about a row counts only where the row has a result."""
    return np.where(Flag.barred(input_flags), input_flags, input_flags | model_flags)
