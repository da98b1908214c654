"""Predict for a folder of Parquet files, here or on a Dask cluster, and take up an unfinished run.

Each output file records what it was made from, so the folder itself is the only state.
"""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from hifrac import __version__
from hifrac.catalogues.options import ReadingOptions
from hifrac.catalogues.reading import ColumnReading
from hifrac.errors import HifracError, import_extra
from hifrac.interrupts import interrupts_held, unfinished
from hifrac.models.model import Model
from hifrac.models.predictor import provenance_of, read_inputs
from hifrac.models.streaming import note_flags, predicted_rows
from hifrac.progress import notes, track
from hifrac.tables.atomic import locked, remove_partial_files
from hifrac.tables.large import data_folder, open_folder, parquet_files
from hifrac.tables.source import open_catalog
from hifrac.tables.writing import PARQUET_SUFFIXES, write_batches

JOB_KEY, INPUT_KEY = "hifrac_job", "hifrac_input_sha256"
FINISHED = "_SUCCESS"
CONNECT_TIMEOUT_S = 10
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".fits", ".fit", ".ecsv", ".vot", ".xml", ".gz")

Mapper = Callable[[Callable[[Path], Any], Sequence[Path]], Iterator[tuple[Path, Any]]]


def _recorded(path: Path, key: str) -> str | None:
    """None for a file that is missing, cut short, or not ours."""
    try:
        value = (pq.read_schema(path).metadata or {}).get(key.encode())
    except (OSError, pa.ArrowException):
        return None
    return None if value is None else value.decode()


@dataclass(frozen=True)
class FolderRun:
    """What a worker needs. `key` stands for the version, the model and the options."""

    model: Model
    reading: ColumnReading
    source: Path
    target: Path
    key: str

    def _input_sha256(self, file: Path) -> str:
        try:
            with (self.source / file).open("rb") as opened:
                return hashlib.file_digest(opened, "sha256").hexdigest()
        except FileNotFoundError as error:
            raise HifracError(f"Cannot read {error.filename}. Every worker must see the folders at one path.") from None

    def is_current(self, file: Path) -> bool:
        return _recorded(self.target / file, INPUT_KEY) == self._input_sha256(file)

    def predict(self, file: Path) -> Counter[str]:
        """Write one partition, and count its flags."""
        record = provenance_of(self.model, self.reading) | {JOB_KEY: self.key, INPUT_KEY: self._input_sha256(file)}
        counts: Counter[str] = Counter()
        (self.target / file).parent.mkdir(parents=True, exist_ok=True)
        with open_catalog(self.source / file) as source:
            write_batches(self.target / file, *predicted_rows(self.model, source, self.reading, counts.update), record)
        return counts


@contextmanager
def _mapper(scheduler: Any) -> Iterator[Mapper]:
    if scheduler is None:
        yield lambda function, files: ((file, function(file)) for file in files)
        return
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        client = scheduler
        if isinstance(scheduler, str):
            try:
                # A client that fails on a malformed address hangs when it is collected.
                distributed.comm.get_address_host_port(scheduler)
                client = stack.enter_context(
                    distributed.Client(scheduler, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise HifracError(f"Cannot reach a Dask scheduler at {scheduler!r}: {error}") from error
        if not client.nthreads():
            notes.info("The scheduler has no workers yet; waiting for one.")

        def on_cluster(function: Callable[[Path], Any], files: Sequence[Path]) -> Iterator[tuple[Path, Any]]:
            futures = dict(zip(client.map(function, files, pure=False), files, strict=True))
            stack.callback(client.cancel, list(futures))
            try:
                for future, result in distributed.as_completed(futures, loop=client.loop, with_results=True):
                    if future.cancelled():
                        raise distributed.CancelledError("the scheduler went away")
                    yield futures[future], result
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise HifracError(f"The cluster failed ({error}). Run this again to complete the rest.") from error

        yield on_cluster


def _checked_target(source: Path, output: str | os.PathLike | None) -> Path:
    target = Path(output or "-").expanduser()
    is_a_file = target.suffix.lower() in TABLE_SUFFIXES or target.exists()
    if str(target) == "-" or (is_a_file and not target.is_dir()):
        raise HifracError(f"{source} is a folder, so the output must be one too: give -o FOLDER.")
    if (target := target.resolve()).is_relative_to(source) or source.is_relative_to(target):
        raise HifracError(f"The output {output} must lie outside the input folder, and not around it.")
    return target


def _earlier_results(run: FolderRun, files: Sequence[Path]) -> list[Path]:
    """The partitions that are there already. Anything else would be read as one of them, and is not ours to remove."""
    found, inputs = parquet_files(run.target), set(files)
    for file in found:
        key = _recorded(run.target / file, JOB_KEY)
        if key is None:
            problem = "is damaged, or is no result of hifrac predict on a folder"
        elif key != run.key:
            problem = "was made with another model, other options or columns, or another version of hifrac"
        elif file not in inputs:
            problem = "is the result for a file that the input no longer has"
        else:
            continue
        raise HifracError(f"{run.target / file} {problem}. Remove it, or choose another output folder.")
    return found


def predict_folder(
    folder: str | os.PathLike,
    output: str | os.PathLike | None,
    model: Model,
    scheduler: Any,
    options: ReadingOptions,
) -> int:
    """Give each Parquet file under `folder` one of the same name under `output`, and return the number of rows."""
    given = Path(folder).expanduser().resolve()
    source, target = data_folder(given), _checked_target(given, output)
    if not (files := parquet_files(source)):
        raise HifracError(f"Cannot read {folder}: it is a folder with no {', '.join(PARQUET_SUFFIXES)} file in it.")
    whole, n_rows = open_folder(source, files)
    reading = read_inputs(model, whole, options)
    depends_on = [__version__, model.file.sha256(), reading.describe(), dict(options.get("columns") or {})]
    fingerprint = json.dumps(depends_on, sort_keys=True)
    run = FolderRun(model, reading, source, target, hashlib.sha256(fingerprint.encode()).hexdigest())

    counts: Counter[str] = Counter()
    remains = "the finished partitions are kept, and the same command completes the folder"
    with _mapper(scheduler) as each, locked(target), unfinished(remains):
        earlier = _earlier_results(run, files)
        current = {file for file, is_current in each(run.is_current, earlier) if is_current}
        # All stale results go first, so that even an interrupted run leaves none among the new ones.
        with interrupts_held():
            for stale in [Path(FINISHED), *(file for file in earlier if file not in current)]:
                (target / stale).unlink(missing_ok=True)
        if earlier:
            notes.info("%s of %s partitions are done already.", f"{len(current):,}", f"{len(files):,}")
        missing = [file for file in files if file not in current]
        with track("Predicting partitions", len(missing)) as advance:
            for file, flags in each(run.predict, missing):
                if not (target / file).exists():
                    raise HifracError(f"A worker wrote {target / file}, but it is not here. Use a shared folder.")
                counts += flags
                advance(1)
        remove_partial_files(target)
        _earlier_results(run, files)  # A cluster's workers can outlive the run that held the lock before.
        (target / FINISHED).touch()
    note_flags(counts)
    return n_rows
