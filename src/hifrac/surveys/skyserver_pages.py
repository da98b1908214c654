"""Fetch a whole SDSS selection a page at a time, keeping the pages so that a broken run can resume."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import parquet

from hifrac.errors import HifracError
from hifrac.interrupts import interrupts_held
from hifrac.progress import notes, track
from hifrac.surveys.download import cache_folder
from hifrac.surveys.skyserver import SkyServer
from hifrac.surveys.skyserver_sql import COLUMNS, KEY, Selection
from hifrac.tables.atomic import atomic_path

MAX_PAGE_ROWS = 500_000
# Neither identifier survives a float, and specObjID overflows a signed integer.
_TYPES = {
    "objID": pa.int64(),
    KEY: pa.uint64(),
    "class": pa.string(),
    **dict.fromkeys(("zWarning", "clean", "reliable"), pa.int32()),
}
SCHEMA = pa.schema({name: _TYPES.get(name, pa.float64()) for name in COLUMNS})


def count_rows(server: SkyServer, selection: Selection) -> dict[str, int]:
    """The number of spectra in the region, and then the number left after each cut."""
    steps = ("region", *selection.cuts)
    schema = pa.schema({f"n{n}": pa.int64() for n in range(len(steps))})
    counts = server.query(lambda failures: selection.count_sql(), schema)
    return {step: column[0].as_py() for step, column in zip(steps, counts.columns, strict=True)}


@contextmanager
def fetched_rows(server: SkyServer, selection: Selection, n_rows: int, page_rows: int) -> Iterator[pa.Table]:
    """All `n_rows` of the selection. The pages stay in the cache until the block ends without an error.

    The count decides when to stop, so a page that the server cut at the end of a row loses nothing.
    """
    identity = f"{server.url} {n_rows} {selection.whole_sql()}"
    folder = cache_folder() / "skyserver" / hashlib.sha256(identity.encode()).hexdigest()[:16]
    folder.mkdir(parents=True, exist_ok=True)
    pages = [parquet.read_table(path) for path in sorted(folder.glob("[0-9]*.parquet"))]
    n_done = sum(page.num_rows for page in pages)
    if pages:
        notes.info("Resuming after %s rows, kept in %s.", f"{n_done:,}", folder)

    with track("Querying SkyServer", n_rows) as advance:
        advance(n_done)
        while n_done < n_rows:
            pages.append(_page(server, selection, page_rows, pages[-1][KEY][-1].as_py() if pages else 0))
            with atomic_path(folder / f"{n_done:010d}.parquet") as path:
                parquet.write_table(pages[-1], path)
            n_done += pages[-1].num_rows
            advance(pages[-1].num_rows)

    table = pa.concat_tables([SCHEMA.empty_table(), *pages])
    n_distinct = pc.count_distinct(table[KEY]).as_py()
    if not n_distinct == n_done == n_rows:
        shutil.rmtree(folder)
        raise HifracError(
            f"SkyServer counted {n_rows:,} rows but sent {n_done:,}, of which {n_distinct:,} are distinct. "
            "Nothing was written. Try again, or give --print-sql and paste the query into CasJobs."
        )
    yield table
    with interrupts_held():  # Some of the pages would pass for a run to resume.
        shutil.rmtree(folder)


def _page(server: SkyServer, selection: Selection, page_rows: int, after_key: int) -> pa.Table:
    """Each failure halves the request, since a smaller page is likelier to arrive within the time limit."""
    return server.query(lambda failures: selection.page_sql(max(1, page_rows >> failures), after_key), SCHEMA)
