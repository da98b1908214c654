"""Which catalogues a command keeps on disk while it works through them a chunk at a time."""

from hifrac.tables.memory import Catalog
from hifrac.tables.source import file_stamp

LARGE_FILE_BYTES = 32_000_000


def is_large(catalog: Catalog) -> bool:
    """Whether it is a file that can be read again, and is better not held."""
    stamp = file_stamp(catalog)
    return stamp is not None and stamp[0] > LARGE_FILE_BYTES
