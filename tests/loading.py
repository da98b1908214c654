"""A short way for tests to see how a table is read."""

import io
import math

import pyarrow.csv

from hifrac.catalogues.loading import load_catalog
from hifrac.catalogues.options import ReadingOptions
from hifrac.galaxies.bands import APERTURES, SYSTEMS


def load_columns(catalog, columns=None, **options):
    """The rows, the inputs and the reading."""
    chosen = {name: options.pop(name) for name in ReadingOptions.__annotations__ if name in options}
    loaded = load_catalog(catalog, {"columns": columns, **chosen}, **options)
    return loaded._held, loaded.unchecked_inputs(), loaded.reading


def first_row(text, columns=None, **options):
    """The inputs of the first row of a small table, with its system and aperture by name."""
    table = pyarrow.csv.read_csv(io.BytesIO(f"{text}\n".encode()))
    row = {key: values[0] for key, values in load_columns(table, columns, **{"need": ()} | options)[1].items()}
    names = {"photometry": list(SYSTEMS), "aperture": APERTURES}
    row.pop("distance_conflict", None)
    return {
        key: names[key][int(value)] if key in names else value for key, value in row.items() if not math.isnan(value)
    }
