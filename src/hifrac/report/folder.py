"""A folder of results: the checks before a run, and putting its files in place of an earlier run's."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hifrac.errors import HifracError
from hifrac.interrupts import remove, temporary
from hifrac.progress import notes
from hifrac.tables.atomic import (
    PARTIAL_FOLDER,
    STANDARD_STREAM,
    Staging,
    check_destination,
    locked,
    refuse_overwriting,
    staged,
)
from hifrac.tables.latex import MAX_LATEX_ROWS
from hifrac.tables.writing import is_latex

FORMATS = ("csv", "fits", "parquet", "ecsv", "vot", "tsv", "tex")


def check_format(table_format: str) -> None:
    if table_format not in FORMATS:
        raise HifracError(f"--format takes {', '.join(FORMATS)}; got {table_format!r}.")


def format_for_galaxies(table_format: str, n_rows: int) -> str:
    if table_format == "tex" and n_rows > MAX_LATEX_ROWS:
        notes.info("A LaTeX table takes at most %s rows, so the galaxies are in CSV.", f"{MAX_LATEX_ROWS:,}")
        return "csv"
    return table_format


def check_folder(output: str | os.PathLike, inputs: Sequence[Any], names: Sequence[str], option: str = "-o") -> Path:
    """Refuse a folder where the files `names` cannot be written, or would replace an input."""
    folder = Path(output).expanduser()
    nearest = next(path for path in (folder.absolute(), *folder.absolute().parents) if path.exists())
    if str(folder) == STANDARD_STREAM or not nearest.is_dir():
        raise HifracError(f"Cannot write to {folder}: several files are written, so {option} takes a folder.")
    if not os.access(nearest, os.W_OK):
        raise HifracError(f"Cannot write to {folder}: permission denied.")
    for target in filter(Path.exists, (folder / name for name in names)):
        check_destination(target)
        refuse_overwriting(target, inputs)
    return folder


def check_folder_or_table(output: str | os.PathLike | None, inputs: Sequence[Any], names: Sequence[str]) -> Path | None:
    """The same, but None for no output, or for NAME.tex, which asks for the main table alone."""
    if output is None:
        return None
    if not is_latex(output):
        return check_folder(output, inputs, names)
    refuse_overwriting(output, inputs)
    check_destination(output)
    return None


@contextmanager
def staged_report(folder: Path, kind: str, inputs: Sequence[Any]) -> Iterator[tuple[Path, Staging]]:
    """Lock `folder`, and give an empty one to write in. If the block succeeds, its files replace the earlier run's.

    Those are known from a hidden list, one for each `kind` of report. A file that is not on it, that has changed
    since, or that is one of the `inputs` is the user's, and is never removed.
    """
    listing, stage = folder / f".hifrac-{kind}.json", folder / PARTIAL_FOLDER
    with locked(folder), staged(folder) as staging, temporary(stage):
        remove(stage)  # A killed run's.
        stage.mkdir()
        yield stage, staging
        written = file_hashes(stage)
        if not listing.exists() and (folder / "report.html").exists():
            notes.info("%s holds another report, whose files are kept unless this run replaces them.", folder)
        read = {Path(given).expanduser().resolve() for given in inputs if isinstance(given, str | os.PathLike)}
        for name, sha256 in _listed(listing).items():
            path = folder / name
            if name in written or not path.is_file() or not path.resolve().is_relative_to(folder.resolve()):
                continue
            if path.resolve() in read or _sha256(path) != sha256:
                notes.info("%s is not from this run. It is an input or has been edited, so it is kept.", path)
            else:
                staging.discard(path)
        for name in written:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.move(stage / name, staging.file(folder / name))  # A link may lead to another disk.
        staging.file(listing).write_text(json.dumps(written, indent=0))


def file_hashes(folder: Path) -> dict[str, str]:
    """The SHA-256 of every file under `folder`, by its relative name."""
    return {path.relative_to(folder).as_posix(): _sha256(path) for path in sorted(folder.rglob("*")) if path.is_file()}


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _listed(listing: Path) -> dict[str, str]:
    try:
        return dict(json.loads(listing.read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}
