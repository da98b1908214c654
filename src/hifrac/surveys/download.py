"""Find a public file on disk, or download it, and check it by hash."""

import hashlib
import os
from contextlib import ExitStack
from pathlib import Path

import platformdirs

from hifrac.errors import HifracError
from hifrac.interrupts import temporary
from hifrac.progress import notes, track
from hifrac.surveys.public_files import PUBLIC_FILES, PublicFile

TIMEOUT_S = 30
CHUNK_BYTES = 1 << 16


def fetch(name: str) -> Path:
    """The checked local copy of a file in `PUBLIC_FILES`, downloaded first if there is none."""
    file = PUBLIC_FILES[name]
    path = locate(name)
    if path is not None:
        fault = check(file, path)
        if fault is None:
            return path
        # The cache is ours to repair. A folder that the user filled is not.
        if path != cache_folder() / name:
            raise HifracError(fault)
        notes.info("%s %s.", path, _fault(path))
    return _download(file, path or _download_folder() / name)


def locate(name: str) -> Path | None:
    """Where a copy lies, sound or not: HIFRAC_DATA comes before the cache."""
    paths = (folder / name for folder in (_data_folder(), cache_folder()) if folder is not None)
    return next((path for path in paths if path.is_file()), None)


def check(file: PublicFile, path: Path | None) -> str | None:
    """What is wrong with a copy and how to mend it, or None if it is sound."""
    if path is None:
        return f"{file.name} is not on disk. Run: hifrac data download {file.name}"
    return None if _is_intact(path, file) else f"{path} {_fault(path)}. {_remedy(file, path)}"


def _is_intact(path: Path, file: PublicFile) -> bool:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256


def cache_folder() -> Path:
    return platformdirs.user_cache_path("hifrac")


def _download_folder() -> Path:
    """HIFRAC_DATA where it can be written, else the cache."""
    folder = _data_folder()
    return folder if folder is not None and os.access(folder, os.W_OK) else cache_folder()


def _data_folder() -> Path | None:
    setting = os.environ.get("HIFRAC_DATA")
    if not setting:
        return None
    folder = Path(setting).expanduser().absolute()
    if not folder.is_dir():
        raise HifracError(f"HIFRAC_DATA is {setting}, which is not a folder. Create it, or unset the variable.")
    return folder


def _download(file: PublicFile, path: Path) -> Path:
    import pooch
    import requests

    mirror = os.environ.get("HIFRAC_MIRROR")
    url = f"{mirror.rstrip('/')}/{file.name}" if mirror else file.url

    cleanup = ExitStack()

    def stream_to(url: str, name: str, _: object) -> None:
        partial = cleanup.enter_context(temporary(Path(name)))
        with (
            requests.get(url, stream=True, timeout=TIMEOUT_S) as reply,
            partial.open("wb") as stream,
            track(f"Downloading {file.name}", file.size_bytes) as advance,
        ):
            reply.raise_for_status()
            for chunk in reply.iter_content(CHUNK_BYTES):
                advance(stream.write(chunk))
                if stream.tell() > file.size_bytes:
                    break
        if not _is_intact(partial, file):
            raise HifracError(f"What {url} sent {_fault(partial)}. {_remedy(file, path)}")

    notes.info("Downloading %s (%.1f MB; %s) to %s", file.name, file.size_bytes / 1e6, file.publication, path)
    pooch.get_logger().setLevel("WARNING")
    try:
        with cleanup:
            pooch.retrieve(url, file.sha256, fname=path.name, path=path.parent, downloader=stream_to)
    except requests.RequestException as error:
        status = error.response.status_code if error.response is not None else None
        cause = f"the server answered HTTP {status}" if status else "the connection failed; are you offline?"
        raise HifracError(f"Could not download {file.name} ({cause}). {_remedy(file, path)}") from error
    return path


def _fault(path: Path) -> str:
    with path.open("rb") as stream:
        start = stream.read(1024).lower()
    if b"<html" in start or b"<!doctype html" in start:
        return "is a web page, such as a login or error page, in place of the data"
    return "is incomplete or corrupt, or another version: its SHA-256 is not the expected one"


def _remedy(file: PublicFile, path: Path) -> str:
    return (
        f"Get {file.url} (SHA-256 {file.sha256}) by other means and save it as {path}, "
        f"or set HIFRAC_DATA to a folder that holds {file.name}."
    )
