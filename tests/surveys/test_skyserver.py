"""`hifrac data sdss` against a loopback stand-in for SkyServer, which runs the SQL on simulated tables."""

import re
import sqlite3
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import numpy as np
import pandas as pd
import pytest

import hifrac
from hifrac.surveys import skyserver

N = 400


def simulated_sdss():
    rng = np.random.default_rng(5)
    obj_id, spec_id = 1237648675603808635 + np.arange(N), 299489677444933632 + rng.permutation(N) * 3
    photo = {"objID": obj_id, "ra": rng.uniform(0, 360, N), "dec": rng.uniform(-10, 60, N), "z": 16.0}
    for band, colour in zip("ugriz", (1.6, 0.5, 0, -0.25, -0.4), strict=True):
        photo |= {f"{name}_{band}": 16.5 + colour for name in ("modelMag", "cModelMag", "petroMag")}
        photo |= {f"{name}_{band}": 0.03 for name in ("modelMagErr", "cModelMagErr", "extinction")}
    photo |= {"petroR50_r": 4.0, "petroR90_r": 10.0, "expAB_r": 0.6, "clean": 1 * (rng.random(N) < 0.9)}
    spectra = {"specObjID": spec_id, "bestObjID": obj_id, "z": rng.uniform(0, 0.08, N), "zErr": 1e-5}
    spectra |= {
        "class": rng.choice(["GALAXY", "QSO"], N, p=[0.9, 0.1]),
        "zWarning": 4 * (rng.random(N) < 0.1),
    }
    extra = {f"lgm_tot_p{p}": 9 + p / 200 for p in (16, 50, 84)}
    extra |= {f"sfr_tot_p{p}": -9999.0 for p in (16, 50, 84)}
    return {
        "PhotoObj": pd.DataFrame(photo),
        "SpecObj": pd.DataFrame(spectra),
        "galSpecExtra": pd.DataFrame({"specObjID": spec_id[40:], **extra}),
        "galSpecInfo": pd.DataFrame({"specObjID": spec_id[40:], "reliable": 1 * (rng.random(N - 40) < 0.9)}),
    }


TABLES = simulated_sdss()
JOINED = (
    TABLES["SpecObj"]
    .merge(TABLES["PhotoObj"].drop(columns="z"), left_on="bestObjID", right_on="objID")
    .merge(TABLES["galSpecInfo"], how="left", on="specObjID")
    .sort_values("specObjID")
    .query("0.002 <= z < 0.06")
)
GOOD = JOINED.query("`class` == 'GALAXY' and zWarning == 0 and clean == 1 and reliable == 1")


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        assert len(url.query) <= 2048, "the service refuses a longer query string"
        parameters = {name: value for name, (value,) in parse_qs(url.query).items()}
        self.server.requests.append({"path": url.path, "time_s": self.server.clock_s, **parameters})
        rows = self.server.database.execute(re.sub(r"^SELECT TOP (\d+)(.*)", r"SELECT\2 LIMIT \1", parameters["cmd"]))
        lines = [[column[0] for column in rows.description], *rows.fetchmany(self.server.row_limit)]
        text = "".join(",".join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines)
        fault = self.server.faults.pop(len(self.server.requests), lambda body: (200, body))
        status, body = fault("#Table1\n" + text)
        if status:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def service(tmp_path, monkeypatch):
    """`service.faults[n]` rewrites the reply to the nth request. Waiting only moves `service.clock_s`."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.database = sqlite3.connect(":memory:", check_same_thread=False)
        for name, table in TABLES.items():
            table.to_sql(name, server.database)
        server.requests, server.faults, server.row_limit, server.clock_s = [], {}, 500_000, 0.0
        server.address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(skyserver, "monotonic", lambda: server.clock_s)
        monkeypatch.setattr(skyserver, "sleep", lambda wait_s: setattr(server, "clock_s", server.clock_s + wait_s))
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()
        server.database.close()


def fetch(service, **options):
    return hifrac.data.sdss(server=service.address, page_rows=60, **options)


def test_pages_through_the_join_within_the_rate_limit(service):
    table = fetch(service)
    assert table["objID"].tolist() == GOOD["objID"].tolist()
    assert table["redshift"].tolist() == GOOD["z"].tolist()
    assert len(service.requests) == 1 + np.ceil(len(GOOD) / 60)
    assert np.diff([request["time_s"] for request in service.requests]).min() >= 1


def test_counts_what_each_cut_removes_and_the_result_predicts(service, cli, tmp_path):
    finished = cli("data", "sdss", "--server", service.address, "-o", tmp_path / "sdss.fits")
    left = JOINED
    for cut, keep in {
        "class": "`class` == 'GALAXY'",
        "zWarning": "zWarning == 0",
        "clean": "clean == 1",
        "mpa-jhu": "reliable.notna()",
        "reliable": "reliable == 1",
    }.items():
        before, left = len(left), left.query(keep)
        assert re.search(rf"{cut} +removes +{before - len(left)} and leaves +{len(left)}\n", finished.err)
    predicted = hifrac.load().predict(hifrac.read(tmp_path / "sdss.fits"))
    assert predicted["specObjID"].tolist() == GOOD["specObjID"].tolist()
    assert np.isfinite(predicted["log_mhi_p50"].tolist()).all()


def test_a_region_across_ra_zero_with_cuts_skipped(service):
    table = fetch(service, ra=(300, 50), dec=(-5, 36), skip_cuts=["MPA-JHU", "reliable", "clean"])
    expected = JOINED.query("(ra >= 300 or ra < 50) and -5 <= dec < 36 and `class` == 'GALAXY' and zWarning == 0")
    assert table["objID"].tolist() == expected["objID"].tolist()
    assert table["lgm_tot_p50"].mask.sum() == expected["reliable"].isna().sum() > 0


def test_an_empty_region(service):
    table = fetch(service, dec=(-80, -70))
    assert (len(table), table.meta["rows_left"]["region"]) == (0, 0)


@pytest.mark.parametrize(
    ("release", "path", "tool"),
    [
        (12, "/dr12/en/tools/search/x_results.aspx", "SQL"),
        (17, "/dr17/SkyServerWS/SearchTools/SqlSearch", None),
    ],
)
def test_each_release_has_its_address(service, release, path, tool):
    fetch(service, release=release)
    assert {(r["path"], r["format"], r.get("searchtool")) for r in service.requests} == {(path, "csv", tool)}


def test_a_spec_obj_id_beyond_int64_survives(service):
    service.faults[2] = lambda body: (200, body.replace(str(GOOD["specObjID"].iloc[0]), str(2**63 + 1)))
    assert fetch(service)["specObjID"].tolist()[0] == 2**63 + 1


FAULTS = {
    "unavailable": lambda body: (503, "Service Unavailable"),
    "html with status 200": lambda body: (200, "<html><body>Down for maintenance</body></html>"),
    "timeout with status 200": lambda body: (200, "#Table1\nerror_message\nExecution Timeout Expired\n"),
    "error after the rows": lambda body: (200, body + "error_message\nTimeout\n"),
    "cut inside a row": lambda body: (200, body[:-7]),
    "cut inside the last cell": lambda body: (200, body[:-2]),
    "cut after a row": lambda body: (200, body[: body.rindex("\n", 0, -1) + 1]),
    "empty": lambda body: (200, ""),
    "dropped": lambda body: (None, ""),
    "windows line ends": lambda body: (200, body.replace("\n", "\r\n")),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_passing_fault_loses_no_row(service, fault):
    service.faults = {1: FAULTS[fault], 4: FAULTS[fault]}
    assert fetch(service)["objID"].tolist() == GOOD["objID"].tolist()


def test_a_lower_row_limit_loses_no_row(service):
    service.row_limit = 25
    assert fetch(service)["objID"].tolist() == GOOD["objID"].tolist()


def test_waits_out_the_rate_limit_and_asks_for_less(service):
    service.faults[2] = lambda body: (200, '#Table1\n"ERROR: Maximum 60 queries allowed per minute."\n')
    fetch(service)
    refused, retried = service.requests[1:3]
    assert retried["time_s"] - refused["time_s"] >= 60
    assert retried["cmd"].startswith("SELECT TOP 30 ")


def test_a_refused_query_is_not_retried(service):
    service.faults[1] = lambda body: (200, "#Table1\nerror_message\nInvalid column name 'reliable'.\n")
    with pytest.raises(hifrac.HifracError, match="Invalid column name"):
        fetch(service)
    assert len(service.requests) == 1


def test_repeated_rows_are_refused(service):
    first, second = map(str, GOOD["specObjID"].iloc[:2])
    service.faults[2] = lambda body: (200, body.replace(second, first))
    with pytest.raises(hifrac.HifracError, match="distinct"):
        fetch(service)


def test_a_failed_run_writes_nothing_and_resumes(service, cli, tmp_path):
    command = ("data", "sdss", "--server", service.address, "--page-rows", 60, "-o", tmp_path / "sdss.csv")
    service.faults = dict.fromkeys(range(4, 8), FAULTS["html with status 200"])
    failed = cli(*command)
    assert failed.status == 2
    assert "Down for maintenance" in failed.err
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]

    service.requests.clear()
    assert "Resuming after 120 rows" in cli(*command).err
    assert f"> {GOOD['specObjID'].iloc[119]} " in service.requests[1]["cmd"]
    assert hifrac.read(tmp_path / "sdss.csv")["objID"].tolist() == GOOD["objID"].tolist()
    assert not list(tmp_path.rglob("*.parquet"))


def test_printed_sql_selects_the_same_rows(service, cli):
    sql = cli("data", "sdss", "--server", service.address, "--print-sql").out
    assert sorted(row[0] for row in service.database.execute(sql)) == sorted(GOOD["objID"])
    assert not service.requests


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--ra", 10, 400), "--ra takes"),
        (("--dec", 30, 10), "--dec takes"),
        (("--redshift", 3000, 9000), "not km/s"),
        (("--redshift", "nan", 1), "--redshift takes"),
        (("--skip-cut", "1=1"), "The cuts are"),
        (("--page-rows", 600_000), "500,000"),
        (("--release", 7), "12 or later"),
        (("-o", "sdss.docx"), "docx"),
    ],
)
def test_a_mistake_is_refused_before_any_query(service, cli, tmp_path, options, message):
    finished = cli("data", "sdss", "--server", service.address, "-o", tmp_path / "sdss.csv", *options)
    assert (finished.status, service.requests) == (2, [])
    assert message in finished.err
