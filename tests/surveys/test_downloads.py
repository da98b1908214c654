import hashlib
import os
import threading
from contextlib import suppress
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import hifrac
from hifrac.surveys.downloads import PUBLIC_FILES, PublicFile, cache_folder, fetch

NAME, CONTENT = "toy/simulated.csv", b"ra,dec\n" + b"1.0,2.0\n" * 100


class Handler(SimpleHTTPRequestHandler):
    def handle(self):
        with suppress(ConnectionError):  # The client hangs up on a file that is too long.
            super().handle()

    def log_message(self, *_):
        pass


@pytest.fixture
def served(tmp_path, monkeypatch):
    """The file that a loopback server offers as NAME. There is no HIFRAC_DATA, and the cache is empty."""
    path = tmp_path / "site" / NAME
    path.parent.mkdir(parents=True)
    path.write_bytes(CONTENT)
    handler = partial(Handler, directory=tmp_path / "site")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        address = f"http://127.0.0.1:{server.server_port}"
        file = PublicFile(NAME, f"{address}/toy/", hashlib.sha256(CONTENT).hexdigest(), len(CONTENT), "Simulated")
        for name in [*PUBLIC_FILES]:
            monkeypatch.delitem(PUBLIC_FILES, name)
        monkeypatch.setitem(PUBLIC_FILES, NAME, file)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HIFRAC_DATA", raising=False)
        monkeypatch.delenv("HIFRAC_MIRROR", raising=False)
        yield path
        server.shutdown()


@pytest.fixture
def data_folder(served, tmp_path, monkeypatch):
    (tmp_path / "data" / "toy").mkdir(parents=True)
    monkeypatch.setenv("HIFRAC_DATA", str(tmp_path / "data"))
    return tmp_path / "data"


def test_downloads_once(served):
    assert fetch(NAME).read_bytes() == CONTENT
    served.unlink()
    assert fetch(NAME) == cache_folder() / NAME


def test_mends_a_corrupt_cache(served):
    fetch(NAME).write_bytes(CONTENT[:50])
    assert fetch(NAME).read_bytes() == CONTENT


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"<!DOCTYPE html><p>Sign in", "web page"),
        (CONTENT[:-9], "incomplete or corrupt"),
        (CONTENT * 999, "incomplete or corrupt"),
        (None, "HTTP 404"),
    ],
    ids=["html", "short", "long", "absent"],
)
def test_a_bad_download_says_which_file_to_put_where(served, cli, sent, cause):
    served.write_bytes(sent) if sent else served.unlink()
    finished = cli("data", "download", "toy")
    assert finished.status == 2
    assert cause in finished.err
    assert f"Get {PUBLIC_FILES[NAME].url}" in finished.err
    assert f"save it as {cache_folder() / NAME}" in finished.err
    assert not any(path.is_file() for path in cache_folder().rglob("*"))


def test_a_dropped_connection_says_which_file_to_put_where(served, monkeypatch):
    monkeypatch.setattr(SimpleHTTPRequestHandler, "do_GET", lambda self: None)
    with pytest.raises(hifrac.HifracError, match=r"offline.*save it as .*simulated\.csv"):
        fetch(NAME)


def test_a_mirror_replaces_the_address(served, monkeypatch):
    (served.parent / "mirror").mkdir()
    (served.parent / "mirror" / "toy").mkdir()
    served.rename(served.parent / "mirror" / NAME)
    monkeypatch.setenv("HIFRAC_MIRROR", PUBLIC_FILES[NAME].address + "mirror/")
    assert fetch(NAME).read_bytes() == CONTENT


def test_the_data_folder_is_used_and_never_overwritten(served, data_folder, cli):
    assert fetch(NAME) == data_folder / NAME
    (data_folder / NAME).write_bytes(b"edited")
    for command in ("download", "verify"):
        finished = cli("data", command)
        assert finished.status == 2
        assert f"{data_folder / NAME} is incomplete or corrupt" in finished.err
    assert (data_folder / NAME).read_bytes() == b"edited"


def test_a_read_only_data_folder_sends_downloads_to_the_cache(data_folder, monkeypatch):
    monkeypatch.setattr(os, "access", lambda path, mode: path != data_folder)
    assert fetch(NAME) == cache_folder() / NAME


def test_a_mistyped_data_folder_is_refused(served, monkeypatch):
    monkeypatch.setenv("HIFRAC_DATA", str(served))
    with pytest.raises(hifrac.HifracError, match="not a folder"):
        fetch(NAME)


def test_list_download_verify(served, cli):
    assert "not downloaded" in cli("data", "list").out
    assert cli("data", "verify").status == 0
    assert "hifrac data download" in cli("data", "verify", "toy").err
    assert cli("data", "download", "TOY").out == f"{cache_folder() / NAME}\n"
    assert cli("data", "verify", "simulated.csv").out.split() == ["ok", NAME]
    assert hifrac.data.list()[0].path == cache_folder() / NAME
    assert "Choose from toy" in cli("data", "download", "tyo").err


def test_the_table_of_sources_describes_the_real_files(real_data):
    for copy in hifrac.data.verify():
        assert copy.path is None or copy.path.stat().st_size == copy.file.size_bytes
