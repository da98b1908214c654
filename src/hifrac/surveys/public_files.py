"""The public files of public_files.toml: each one's address, its hash and who made it."""

import tomllib
from dataclasses import dataclass
from pathlib import Path, PurePosixPath


@dataclass(frozen=True)
class PublicFile:
    name: str  # its path inside the data folder
    address: str  # of the file, or of its folder when it ends in a slash
    sha256: str
    size_bytes: int
    publication: str

    @property
    def url(self) -> str:
        return self.address + PurePosixPath(self.name).name if self.address.endswith("/") else self.address


PUBLIC_FILES = {
    name: PublicFile(name, source["address"], publication=source["publication"], **content)
    for source in tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))["source"]
    for name, content in source["files"].items()
}
