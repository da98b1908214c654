"""One query to SDSS SkyServer: within its limits, retried, and never mistaking an error for data."""

import io
import re
from collections.abc import Callable
from time import monotonic, sleep

import pyarrow as pa
import requests
from pyarrow import csv

from hifrac.errors import HifracError
from hifrac.progress import notes
from hifrac.surveys.skyserver_sql import END_MARK

OLDEST_RELEASE = 12
FIRST_REST_RELEASE = 17
# The service allows 60 queries a minute, of 600 s each.
LEAST_INTERVAL_S = 1.1
CONNECT_AND_READ_TIMEOUT_S = (30, 630)
RETRY_WAITS_S = (2, 8, 30)
RATE_LIMIT_WAIT_S = 65


class _PassingFault(Exception):
    """A failure that may not happen again."""

    def __init__(self, cause: str, least_wait_s: float = 0) -> None:
        super().__init__(cause)
        self.least_wait_s = least_wait_s


class SkyServer:
    def __init__(self, address: str, release: int) -> None:
        if release < OLDEST_RELEASE:
            raise HifracError(f"--release takes {OLDEST_RELEASE} or later; got {release}.")
        if not re.match(r"https?://[^/]", address):
            raise HifracError(f"--server takes an address that starts with https://; got {address!r}.")
        rest = release >= FIRST_REST_RELEASE
        path = "SkyServerWS/SearchTools/SqlSearch" if rest else "en/tools/search/x_results.aspx"
        self.url = f"{address.rstrip('/')}/dr{release:d}/{path}"
        self._parameters = {"format": "csv"} if rest else {"format": "csv", "searchtool": "SQL"}
        self._next_query_at = 0.0

    def query(self, sql: Callable[[int], str], schema: pa.Schema) -> pa.Table:
        """Run `sql(failures_so_far)`, so that a retry may ask for less. The reply has at least one row."""
        for failures, wait_s in enumerate((*RETRY_WAITS_S, None)):
            try:
                return _parse(self._get(sql(failures)), schema)
            except _PassingFault as fault:
                cause = str(fault)
                if wait_s is not None:
                    wait_s = max(wait_s, int(fault.least_wait_s))
                    notes.info("SkyServer: %s. Trying again in %d s.", cause, wait_s)
                    sleep(wait_s)
        raise HifracError(
            f"SkyServer ({self.url}) failed {failures + 1} times; the last time, {cause}. Repeat the "
            "command later to resume where it stopped, or give --print-sql and paste the query into CasJobs."
        )

    def _get(self, sql: str) -> bytes:
        sleep(max(0, self._next_query_at - monotonic()))
        self._next_query_at = monotonic() + LEAST_INTERVAL_S
        parameters = {"cmd": " ".join(sql.split()), **self._parameters}
        try:
            reply = requests.get(self.url, params=parameters, timeout=CONNECT_AND_READ_TIMEOUT_S)
        except requests.Timeout as error:
            raise _PassingFault("it did not answer in time") from error
        except requests.RequestException as error:
            raise _PassingFault("the connection failed or broke off (are you offline?)") from error
        _raise_for_error(reply)
        return reply.content


def _raise_for_error(reply: requests.Response) -> None:
    """SkyServer sends some errors with status 200: as a web page, or as a table that holds the message."""
    if reply.ok and not re.search(rb"(?i)error_message|error:|<html|<!doctype", reply.content):
        return
    text = re.sub(r"(?is)<(style|script).*?</\1>|<[^>]*>", " ", reply.content[:20_000].decode(errors="replace"))
    text = " ".join(text.split())
    cause = f"it sent an error (HTTP {reply.status_code}): {text[:300]!r}"
    if reply.status_code == 429 or "per minute" in text.lower():
        raise _PassingFault(cause, RATE_LIMIT_WAIT_S)
    refused = 400 <= reply.status_code < 500 or re.search(r"(?i)invalid (column|object)|syntax", text)
    if refused and not re.search(r"(?i)time ?out", text):
        raise HifracError(f"SkyServer refused the query; {cause}. Check --release and --server.")
    raise _PassingFault(cause)


def _parse(body: bytes, schema: pa.Schema) -> pa.Table:
    names = [*schema.names, END_MARK]
    header, _, rows = re.sub(rb"\A(\xef\xbb\xbf)?\s*#Table1\s*", b"", body).partition(b"\n")
    if header.strip().lower() != ",".join(names).lower().encode():
        raise _PassingFault(f"its reply was not the table that we asked for: {body[:100]!r}")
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
    raise _PassingFault("its reply was cut short")
