"""A model that is ready to use: tables in, distributions or output columns out."""

import hashlib
import os
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hifrac.catalogues.boundary import to_measurements
from hifrac.catalogues.loading import load_catalog
from hifrac.catalogues.options import OptionsBesideColumns, ReadingOptions, takes_reading_options
from hifrac.errors import HifracError
from hifrac.models.explanation import Explanation, explained
from hifrac.models.file import read_model_file
from hifrac.models.mixture import Mixture
from hifrac.models.outputs import PREDICTION_COLUMNS
from hifrac.models.predictor import (
    PREDICTED_AT_ONCE,
    Predictor,
    predict_frame,
    predict_moments,
    predict_table,
    read_inputs,
)
from hifrac.tables.large import is_lazy_frame, map_lazy_frame, open_lazy_frame
from hifrac.tables.memory import Catalog
from hifrac.tables.source import open_catalog
from hifrac.threads import map_chunks

SHIPPED_FOLDER = Path(__file__).parent / "shipped"
SHIPPED = ("population", "alfalfa-detected")


class Model(Predictor):
    """A fitted model. Get one from `hifrac.load` or `hifrac.train`. It is immutable, thread-safe and picklable.

    Parameters
    ----------
    file : ModelFile
        All that the model is. ``file.training`` holds its recipe, seed, data hashes and scores.
    stored_sha256 : str, optional
        The hash of the file that it was read from, which differs from its own if that had an older format.

    Examples
    --------
    >>> model = hifrac.load()
    >>> model.name, model.describes
    ('population', 'population')
    """

    def __repr__(self) -> str:
        return f"<hifrac model {self.label}>"

    @property
    def name(self) -> str:
        """The name that it was given in training."""
        return self.file.name

    @property
    def describes(self) -> str:
        """Either "population", for any optically selected galaxy, or "detections", for those that a survey found."""
        return self.file.describes

    @property
    def shared_error_dex(self) -> float:
        """The zero-point error common to all galaxies of a catalogue. Every width includes it already."""
        return self.file.calibration.shared_error_dex

    def save(self, path: str | os.PathLike) -> None:
        """Write the model file, whole or not at all.

        Parameters
        ----------
        path : str or path
            By custom it ends in ``.safetensors``.

        Examples
        --------
        >>> hifrac.load().save("copy.safetensors")
        """
        self.file.save(Path(path))

    @takes_reading_options
    def predict(
        self,
        table: Catalog,
        columns: Mapping[str, str] | None = None,
        **options: Unpack[OptionsBesideColumns],
    ) -> Any:
        """Append the output columns to a table.

        Parameters
        ----------
        table : path, dict, list of dicts, or a table in memory, Dask's and lsdb's included
            The galaxies.
        {reading options}

        Returns
        -------
        table
            Of the kind given: astropy for a path, and not yet computed for Dask or lsdb.

        Examples
        --------
        >>> hifrac.load().predict("examples/skyserver_simulated.csv").colnames[-1]
        'hifrac_flags'
        """
        all_options: ReadingOptions = {"columns": columns, **options}
        if is_lazy_frame(table):
            with open_lazy_frame(table) as source:
                reading = read_inputs(self, source, all_options)
            # Dask shares results between tasks of one name, so the name must follow the model and the reading.
            return map_lazy_frame(table, partial(predict_frame, self, reading), (self.file.sha256(), reading))
        with open_catalog(table) as source:
            new = predict_table(self, source, read_inputs(self, source, all_options))
            return PREDICTION_COLUMNS.added_to(table, new, read=source.read_all())

    @takes_reading_options
    def distribution(
        self,
        table: Catalog,
        columns: Mapping[str, str] | None = None,
        **options: Unpack[OptionsBesideColumns],
    ) -> Mixture:
        """Give each row's whole distribution of log10(M_HI/M☉).

        Parameters
        ----------
        table : path, dict, list of dicts, or a table in memory
            The galaxies.
        {reading options}

        Returns
        -------
        Mixture
            With NaN for a row that `predict` leaves empty.

        Examples
        --------
        >>> mass = hifrac.load().distribution("examples/skyserver_simulated.csv")
        >>> mass.sf(9.5).shape
        (40,)
        """
        all_options: ReadingOptions = {"columns": columns, **options}
        return self.forecast(
            load_catalog(table, all_options, need=self.needs, raw=self.raw_columns).measurements
        ).mixture

    @takes_reading_options
    def mean_and_std(
        self,
        table: Catalog,
        columns: Mapping[str, str] | None = None,
        **options: Unpack[OptionsBesideColumns],
    ) -> np.ndarray:
        """Give only `log_mhi_mean` and `log_mhi_std`, at several times the speed of `predict`.

        Parameters
        ----------
        table : path, dict, list of dicts, or a table in memory
            The galaxies.
        {reading options}

        Returns
        -------
        ndarray
            Shaped (2, rows), in dex.

        Examples
        --------
        >>> mean, std = hifrac.load().mean_and_std("examples/skyserver_simulated.csv")
        """
        all_options: ReadingOptions = {"columns": columns, **options}
        with open_catalog(table) as source:
            reading = read_inputs(self, source, all_options)
            chunks = map_chunks(
                lambda rows: predict_moments(self, to_measurements(reading.apply(rows))),
                source.batches(),
                PREDICTED_AT_ONCE,
            )
            return np.hstack([np.empty((2, 0), np.float32), *chunks])

    @takes_reading_options
    def explain(
        self,
        galaxy: Catalog,
        columns: Mapping[str, str] | None = None,
        **options: Unpack[OptionsBesideColumns],
    ) -> Explanation:
        """Show how one galaxy's median and width change as each of its inputs is added.

        Parameters
        ----------
        galaxy : dict, pandas Series, astropy Row, or a table of one row
            The galaxy.
        {reading options}

        Returns
        -------
        Explanation
            Its last step is the prediction.

        Examples
        --------
        >>> hifrac.load().explain({"redshift": 0.03, "mag_r": 16.4, "mag_g": 16.9}).inputs
        ['mag_r', 'mag_g']
        """
        all_options: ReadingOptions = {"columns": columns, **options}
        return explained(self, load_catalog(galaxy, all_options, need=self.needs, raw=self.raw_columns).measurements)


def _read(path: Path) -> Model:
    return Model(read_model_file(path), hashlib.sha256(path.read_bytes()).hexdigest())


_read_once = cache(_read)


def load(model: str | os.PathLike | Model = "population") -> Model:
    """Open a model.

    Parameters
    ----------
    model : str, path or Model
        "population", for any optically selected galaxy; "alfalfa-detected", for ALFALFA's detections; or a model
        file from this or any earlier release.

    Returns
    -------
    Model

    Raises
    ------
    HifracError
        If the file is missing, damaged, or from a newer release.

    Examples
    --------
    >>> hifrac.load("alfalfa-detected").describes
    'detections'
    """
    if isinstance(model, Model):
        return model
    if model in SHIPPED:
        return _read_once(SHIPPED_FOLDER / f"{model}.safetensors")
    if not Path(model).is_file():
        raise HifracError(f"There is no model {os.fspath(model)!r}. Give {', '.join(SHIPPED)}, or a model file.")
    return _read(Path(model))
