"""Append each galaxy's HI mass distribution to a catalogue."""

import os
from pathlib import Path
from typing import Any, Unpack

from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.errors import HifracError
from hifrac.models.model import Model, load
from hifrac.models.predictor import provenance_of, read_inputs
from hifrac.models.streaming import predicted_rows
from hifrac.tables.memory import Catalog
from hifrac.tables.source import open_catalog
from hifrac.tables.writing import write_batches


@takes_reading_options
def predict(
    catalog: Catalog,
    output: str | os.PathLike | None = None,
    *,
    model: str | os.PathLike | Model = "population",
    scheduler: Any = None,
    **options: Unpack[ReadingOptions],
) -> Any:
    """Append each galaxy's distribution of HI mass to a catalogue.

    Parameters
    ----------
    catalog : path, dict, list of dicts, or a table in memory, Dask's and lsdb's included
        The galaxies. A folder of Parquet files gives a folder, and a second run completes only what is missing.
    output : path, optional
        The file to stream to. Its extension picks the format.
    model : str, path or Model
        "population", "alfalfa-detected" or a model file.
    {reading options}
    scheduler : str or distributed.Client, optional
        A Dask scheduler, to spread a folder's files over a cluster.

    Returns
    -------
    table or int
        The table with the output columns, of the kind given: astropy for a path, and not yet computed for Dask or
        lsdb. With `output`, the number of rows written.

    Examples
    --------
    >>> hifrac.predict("examples/skyserver_simulated.csv", "masses.fits")
    40
    """
    predictor = load(model)
    if isinstance(catalog, str | os.PathLike) and os.fspath(catalog) and Path(catalog).expanduser().is_dir():
        from hifrac.models.folders import predict_folder  # Only a folder needs Parquet's library.

        return predict_folder(catalog, output, predictor, scheduler, options)
    if scheduler is not None:
        raise HifracError("--scheduler spreads a folder of Parquet files over a cluster, and this is no folder.")
    if output is None:
        return predictor.predict(catalog, **options)
    with open_catalog(catalog, output=output) as source:
        reading = read_inputs(predictor, source, options)
        schema, batches = predicted_rows(predictor, source, reading)
        return write_batches(output, schema, batches, provenance_of(predictor, reading))
