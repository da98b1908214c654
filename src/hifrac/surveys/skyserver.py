"""Fetch a selection from SDSS's SkyServer, a page at a time.

`fetch_selection` counts the rows, and then asks for pages until it has them all. Finished pages wait in the cache, so
that a broken run can resume. `SkyServer` makes each request: within the service's limits, with retries, and never
mistaking an error for data.
"""

import hashlib
import io
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path
from time import monotonic, sleep

import pyarrow as pa
import pyarrow.compute as pc
import requests
from pyarrow import csv, parquet

from hifrac.errors import HifracError
from hifrac.interrupts import interrupts_held
from hifrac.progress import notes, track
from hifrac.surveys.downloads import cache_folder
from hifrac.surveys.skyserver_sql import COLUMNS, END_MARK, PAGING_KEY, SdssSelection
from hifrac.tables.atomic import atomic_path
from hifrac.tables.writing import check_output, write_table

OLDEST_RELEASE = 12
FIRST_REST_RELEASE = 17  # From this release on, queries go to the REST service and not to the search page.
# The service allows 60 queries a minute, each of up to 600 s and 500,000 rows.
LEAST_INTERVAL_S = 1.1
CONNECT_AND_READ_TIMEOUT_S = (30, 630)
MAX_PAGE_ROWS = 500_000
RETRY_WAITS_S = (2, 8, 30)
RATE_LIMIT_WAIT_S = 65

# Neither identifier survives a float, and specObjID overflows a signed integer.
_TYPES = {
    "objID": pa.int64(),
    PAGING_KEY: pa.uint64(),
    "class": pa.string(),
    **dict.fromkeys(("zWarning", "clean", "reliable"), pa.int32()),
}
_SCHEMA = pa.schema({name: _TYPES.get(name, pa.float64()) for name in COLUMNS})
_USE_CASJOBS = "paste the query into CasJobs: `hifrac data sdss --print-sql` and `hifrac.data.sdss_sql` give it"


def fetch_selection(
    server: "SkyServer", selection: SdssSelection, page_rows: int, output: str | os.PathLike | None
) -> tuple[pa.Table, dict[str, int]]:
    """Return the selected rows, and the number in the region and after each cut. Write the rows to any `output`."""
    if not 1 <= page_rows <= MAX_PAGE_ROWS:
        raise HifracError(f"`page_rows=` takes 1 to {MAX_PAGE_ROWS:,}, SkyServer's limit; got {page_rows:,}.")
    if output is not None:
        check_output(output)

    rows_left = _count_rows(server, selection)
    *_, n_rows = rows_left.values()
    run = f"{server.url} {n_rows} {selection.whole_sql()}"
    page_folder = cache_folder() / "skyserver" / hashlib.sha256(run.encode()).hexdigest()[:16]
    table = _fetch_pages(server, selection, n_rows, page_rows, page_folder)
    if output is not None:
        provenance = {
            "hifrac_source": server.url,
            "hifrac_query": " ".join(selection.whole_sql().split()),
            "hifrac_rows_left": ", ".join(f"{step} {count}" for step, count in rows_left.items()),
        }
        write_table(output, table, provenance)
    with interrupts_held():  # A few pages left behind would pass for a run to resume.
        shutil.rmtree(page_folder)
    return table, rows_left


def _count_rows(server: "SkyServer", selection: SdssSelection) -> dict[str, int]:
    """Return and report the number of spectra in the region, and then the number left after each cut."""
    steps = ("region", *selection.cuts)
    schema = pa.schema({f"n{n}": pa.int64() for n in range(len(steps))})
    reply = server.query(lambda n_failures: selection.count_sql(), schema)
    counts = [column[0].as_py() for column in reply.columns]
    notes.info("%s spectra lie in the region and the redshift range.", f"{counts[0]:,}")
    for cut, before, after in zip(selection.cuts, counts[:-1], counts[1:], strict=True):
        notes.info("  %-9s removes %9s and leaves %9s", cut, f"{before - after:,}", f"{after:,}")
    return dict(zip(steps, counts, strict=True))


def _fetch_pages(server: "SkyServer", selection: SdssSelection, n_rows: int, page_rows: int, folder: Path) -> pa.Table:
    """Return all `n_rows`, starting from the pages in `folder` and saving each new one there.

    The count decides when to stop, so a page that the server cut at the end of a row loses nothing.
    """
    folder.mkdir(parents=True, exist_ok=True)
    pages = [parquet.read_table(path) for path in sorted(folder.glob("[0-9]*.parquet"))]
    n_done = sum(page.num_rows for page in pages)
    if pages:
        notes.info("Resuming after %s rows, kept in %s.", f"{n_done:,}", folder)

    def next_page_sql(n_failures: int) -> str:
        last_key = pages[-1][PAGING_KEY][-1].as_py() if pages else 0
        # Each failure halves the request, since a smaller page is likelier to arrive within the time limit.
        return selection.page_sql(max(1, page_rows // 2**n_failures), last_key)

    with track("Querying SkyServer", n_rows) as advance:
        advance(n_done)
        while n_done < n_rows:
            page = server.query(next_page_sql, _SCHEMA)
            with atomic_path(folder / f"{n_done:010d}.parquet") as path:
                parquet.write_table(page, path)
            pages.append(page)
            n_done += page.num_rows
            advance(page.num_rows)

    table = pa.concat_tables([_SCHEMA.empty_table(), *pages])
    n_distinct = pc.count_distinct(table[PAGING_KEY]).as_py()
    if not n_distinct == n_done == n_rows:
        shutil.rmtree(folder)
        raise HifracError(
            f"SkyServer counted {n_rows:,} rows but sent {n_done:,}, of which {n_distinct:,} are distinct. "
            f"Nothing was written. Try again, or {_USE_CASJOBS}."
        )
    return table


class _TransientError(Exception):
    """A failure that may not happen again, and so is worth a retry."""

    def __init__(self, cause: str, least_wait_s: int = 0) -> None:
        super().__init__(cause)
        self.least_wait_s = least_wait_s


class SkyServer:
    """The SQL service of one data release, at SkyServer's address or a mirror's."""

    def __init__(self, address: str, release: int) -> None:
        if release < OLDEST_RELEASE:
            raise HifracError(f"`release=` takes {OLDEST_RELEASE} or later; got {release}.")
        if not re.match(r"https?://[^/]", address):
            raise HifracError(f"`server=` takes an address that starts with https://; got {address!r}.")
        is_rest = release >= FIRST_REST_RELEASE
        path = "SkyServerWS/SearchTools/SqlSearch" if is_rest else "en/tools/search/x_results.aspx"
        self.url = f"{address.rstrip('/')}/dr{release:d}/{path}"
        self._parameters = {"format": "csv"} if is_rest else {"format": "csv", "searchtool": "SQL"}
        self._next_query_at = 0.0

    def query(self, sql: Callable[[int], str], schema: pa.Schema) -> pa.Table:
        """Return the reply, of at least one row, to `sql(failures so far)`. A retry may thus ask for less."""
        for n_failures, wait_s in enumerate((*RETRY_WAITS_S, None)):
            try:
                return _parse_reply(self._request(sql(n_failures)), schema)
            except _TransientError as error:
                cause = str(error)
                if wait_s is not None:
                    wait_s = max(wait_s, error.least_wait_s)
                    notes.info("SkyServer: %s. Trying again in %d s.", cause, wait_s)
                    sleep(wait_s)
        raise HifracError(
            f"SkyServer ({self.url}) failed {n_failures + 1} times; the last time, {cause}. Repeat the "
            f"command later to resume where it stopped, or {_USE_CASJOBS}."
        )

    def _request(self, sql: str) -> bytes:
        sleep(max(0, self._next_query_at - monotonic()))
        self._next_query_at = monotonic() + LEAST_INTERVAL_S
        parameters = {"cmd": " ".join(sql.split()), **self._parameters}
        try:
            reply = requests.get(self.url, params=parameters, timeout=CONNECT_AND_READ_TIMEOUT_S)
        except requests.Timeout as error:
            raise _TransientError("it did not answer in time") from error
        except requests.RequestException as error:
            raise _TransientError("the connection failed or broke off (are you offline?)") from error
        _raise_for_error(reply)
        return reply.content


def _raise_for_error(reply: requests.Response) -> None:
    """Raise if the reply is an error. Some come with status 200, as a web page or a table that holds the message."""
    if reply.ok and not re.search(rb"(?i)error_message|error:|<html|<!doctype", reply.content):
        return
    page = reply.content[:20_000].decode(errors="replace")
    text = " ".join(re.sub(r"(?is)<(style|script).*?</\1>|<[^>]*>", " ", page).split())
    cause = f"it sent an error (HTTP {reply.status_code}): {text[:300]!r}"
    if reply.status_code == 429 or "per minute" in text.lower():
        raise _TransientError(cause, RATE_LIMIT_WAIT_S)
    is_refusal = 400 <= reply.status_code < 500 or re.search(r"(?i)invalid (column|object)|syntax", text)
    if is_refusal and not re.search(r"(?i)time ?out", text):
        raise HifracError(f"SkyServer refused the query; {cause}. Check `release=` and `server=`.")
    raise _TransientError(cause)


def _parse_reply(body: bytes, schema: pa.Schema) -> pa.Table:
    """Return the CSV table in a reply, provided that it has the schema's columns and every row is whole."""
    names = [*schema.names, END_MARK]
    header, _, rows = re.sub(rb"\A(\xef\xbb\xbf)?\s*#Table1\s*", b"", body).partition(b"\n")
    if header.strip().lower() != ",".join(names).lower().encode():
        raise _TransientError(f"its reply was not the table that we asked for: {body[:100]!r}")
    try:
        table = csv.read_csv(
            io.BytesIO(rows),
            csv.ReadOptions(column_names=names),
            convert_options=csv.ConvertOptions(column_types=schema.append(pa.field(END_MARK, pa.int8()))),
        )
        if table.num_rows and not table[END_MARK].null_count:
            return table.drop_columns(END_MARK).cast(schema)
    except pa.ArrowInvalid:
        pass
    raise _TransientError("its reply was cut short")
