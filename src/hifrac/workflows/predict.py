"""The `predict` command: append each galaxy's distribution of HI mass to a catalogue.

This only chooses where the rows go: back to the caller, to a file, or from one folder to another. `hifrac.models.model`
lists the steps that they take on the way, and `hifrac.models.inference` has the calculation.
"""

import os
from pathlib import Path
from typing import Any, TypeGuard, Unpack

from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.errors import HifracError
from hifrac.models.model import Model, load, open_predictions, provenance_of
from hifrac.tables.memory import Catalog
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
        The file to write, whose extension picks the format, or the folder for a folder's results.
    model : str, path or Model
        The model: "population", for any galaxy; "alfalfa-detected", for ALFALFA's detections; or a model file.
    {reading options}
    scheduler : str or distributed.Client, optional
        The Dask scheduler that spreads a folder's files over a cluster.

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
    model = load(model)
    if _is_folder(catalog):
        from hifrac.models.folders import predict_folder  # Only a folder needs Parquet's library.

        return predict_folder(catalog, output, model, scheduler, options)
    if scheduler is not None:
        raise HifracError("`scheduler=` spreads a folder of Parquet files over a cluster, and this is no folder.")
    if output is None:
        return model.predict(catalog, **options)
    with open_predictions(model, catalog, options, output) as stream:
        return write_batches(output, stream.schema, stream.batches(), provenance_of(model, stream.reading))


def _is_folder(catalog: Catalog) -> TypeGuard[str | os.PathLike]:
    """Return whether this is a folder's path. An empty one is not, though `Path` takes it for the current folder."""
    return isinstance(catalog, str | os.PathLike) and bool(os.fspath(catalog)) and Path(catalog).expanduser().is_dir()
