"""The `read` function: open a catalogue as an astropy table, without interpreting its columns."""

import os

import astropy.table

from hifrac.tables.memory import as_kind_of
from hifrac.tables.source import open_catalog


def read(path: str | os.PathLike) -> astropy.table.Table:
    """Read a catalogue in any supported format, as it stands.

    Parameters
    ----------
    path : str or path
        The file, whose format is told from its content, or "-" for standard input.

    Returns
    -------
    astropy.table.Table
        The table, with the file's units, descriptions and masks.

    Examples
    --------
    >>> len(hifrac.read("examples/skyserver_simulated.csv"))
    40
    """
    with open_catalog(path) as source:
        return as_kind_of(path, source.read_all())
