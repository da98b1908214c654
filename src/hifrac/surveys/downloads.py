"""Find the public files of public_files.toml on disk, or download them, and check each by its hash.

A file is looked for in the folder HIFRAC_DATA and then in the cache. This module imports nothing heavy, so that
`hifrac data list` starts quickly.
"""

import hashlib
import os
import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import platformdirs

from hifrac.errors import HifracError
from hifrac.progress import notes, track
from hifrac.tables.atomic import atomic_path

TIMEOUT_S = 30
CHUNK_BYTES = 1 << 16


@dataclass(frozen=True)
class PublicFile:
    """A file that hifrac can download."""

    name: str  # its path inside the data folder
    address: str  # of the file, or of its folder when it ends in a slash
    sha256: str
    size_bytes: int
    publication: str

    @property
    def url(self) -> str:
        return self.address + PurePosixPath(self.name).name if self.address.endswith("/") else self.address


PUBLIC_FILES = {
    name: PublicFile(name, source["address"], publication=source["publication"], **size_and_hash)
    for source in tomllib.loads(Path(__file__).with_name("public_files.toml").read_text("utf-8"))["source"]
    for name, size_and_hash in source["files"].items()
}


def fetch(name: str) -> Path:
    """Return the checked local copy of a file in `PUBLIC_FILES`, downloading it first if there is none."""
    file = PUBLIC_FILES[name]
    path = locate(name)
    if path is None:
        path = _download_folder() / name
    elif _is_intact(file, path):
        return path
    elif path == cache_folder() / name:
        notes.info("%s %s.", path, _describe_damage(path))
    else:  # The cache is ours to repair, but a folder that the user filled is not.
        raise HifracError(f"{path} {_describe_damage(path)}. {_remedy(file, path)}")
    _download(file, path)
    return path


def locate(name: str) -> Path | None:
    """Return where a copy of the file lies, whether or not it is intact."""
    paths = (folder / name for folder in (_data_folder(), cache_folder()) if folder is not None)
    return next((path for path in paths if path.is_file()), None)


def describe_fault(file: PublicFile, path: Path | None) -> str | None:
    """Return what is wrong with a copy and how to mend it, or None if it is intact."""
    if path is None:
        return f"{file.name} is not on disk. Run: hifrac data download {file.name}"
    return None if _is_intact(file, path) else f"{path} {_describe_damage(path)}. {_remedy(file, path)}"


def cache_folder() -> Path:
    return platformdirs.user_cache_path("hifrac")


def _data_folder() -> Path | None:
    setting = os.environ.get("HIFRAC_DATA")
    if not setting:
        return None
    folder = Path(setting).expanduser().absolute()
    if not folder.is_dir():
        raise HifracError(f"HIFRAC_DATA is {setting}, which is not a folder. Create it, or unset the variable.")
    return folder


def _download_folder() -> Path:
    folder = _data_folder()
    return folder if folder is not None and os.access(folder, os.W_OK) else cache_folder()


def _download(file: PublicFile, path: Path) -> None:
    """Download the file to `path`, where it appears only once its hash has been checked."""
    import requests

    mirror = os.environ.get("HIFRAC_MIRROR")
    url = f"{mirror.rstrip('/')}/{file.name}" if mirror else file.url
    notes.info("Downloading %s (%.1f MB; %s) to %s", file.name, file.size_bytes / 1e6, file.publication, path)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with atomic_path(path) as partial, requests.get(url, stream=True, timeout=TIMEOUT_S) as reply:
            reply.raise_for_status()
            with partial.open("wb") as stream, track(f"Downloading {file.name}", file.size_bytes) as advance:
                for chunk in reply.iter_content(CHUNK_BYTES):
                    advance(stream.write(chunk))
                    if stream.tell() > file.size_bytes:  # It is the wrong file, and may have no end.
                        break
            if not _is_intact(file, partial):
                raise HifracError(f"What {url} sent {_describe_damage(partial)}. {_remedy(file, path)}")
    except requests.RequestException as error:
        status = error.response.status_code if error.response is not None else None
        cause = f"the server answered HTTP {status}" if status else "the connection failed; are you offline?"
        raise HifracError(f"Could not download {file.name} ({cause}). {_remedy(file, path)}") from error


def _is_intact(file: PublicFile, path: Path) -> bool:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == file.sha256


def _describe_damage(path: Path) -> str:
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
