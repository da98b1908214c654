"""Predict for a folder of Parquet files, here or on a Dask cluster, and complete an unfinished run.

Each input file, or partition, gets an output file of the same name. That file records the job that made it and the hash
of its input, so the output folder itself is the only state.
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
from hifrac.models.model import Model, PredictionStream, note_flags, provenance_of, read_inputs
from hifrac.progress import notes, track
from hifrac.tables.atomic import locked, remove_partial_files
from hifrac.tables.large import data_folder, open_folder, parquet_files
from hifrac.tables.source import open_catalog
from hifrac.tables.writing import PARQUET_SUFFIXES, write_batches

# These are keys in an output file's metadata.
JOB_KEY = "hifrac_job"
INPUT_HASH_KEY = "hifrac_input_sha256"
SUCCESS_FILE = "_SUCCESS"
CONNECT_TIMEOUT_S = 10
# An output with one of these endings was meant to be a single file.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".fits", ".fit", ".ecsv", ".vot", ".xml", ".gz")

# It applies a function to files, and yields each file with its result, in any order.
MapFiles = Callable[[Callable[[Path], Any], Sequence[Path]], Iterator[tuple[Path, Any]]]


def predict_folder(
    folder: str | os.PathLike,
    output: str | os.PathLike | None,
    model: Model,
    scheduler: Any,
    options: ReadingOptions,
) -> int:
    """Give each Parquet file under `folder` one of the same name under `output`, and return the number of rows."""
    root = Path(folder).expanduser().resolve()
    input_folder = data_folder(root)
    output_folder = _checked_output_folder(root, output)
    files = parquet_files(input_folder)
    if not files:
        raise HifracError(f"Cannot read {folder}: it is a folder with no {', '.join(PARQUET_SUFFIXES)} file in it.")
    all_partitions, n_rows = open_folder(input_folder, files)
    reading = read_inputs(model, all_partitions, options)
    run = FolderRun(model, reading, input_folder, output_folder, _job_key(model, reading, options))

    if_interrupted = "the finished partitions are kept, and the same command completes the folder"
    with _workers(scheduler) as map_files, locked(output_folder), unfinished(if_interrupted):
        missing = _remove_stale_results(run, files, map_files)
        flag_counts = _predict_partitions(run, missing, map_files)
        remove_partial_files(output_folder)
        _checked_results(run, files)  # A cluster's workers can outlive the run that held the lock before.
        (output_folder / SUCCESS_FILE).touch()
    note_flags(flag_counts)
    return n_rows


def _checked_output_folder(input_folder: Path, output: str | os.PathLike | None) -> Path:
    path = Path(output or "-").expanduser()
    is_file = not path.is_dir() and (path.exists() or path.suffix.lower() in TABLE_SUFFIXES)
    if str(path) == "-" or is_file:
        raise HifracError(f"{input_folder} is a folder, so the output must be one too: give `output=FOLDER`.")
    path = path.resolve()
    if path.is_relative_to(input_folder) or input_folder.is_relative_to(path):
        raise HifracError(f"The output {output} must lie outside the input folder, and not around it.")
    return path


def _job_key(model: Model, reading: ColumnReading, options: ReadingOptions) -> str:
    """Return a hash of all that a partition's results depend on, besides its own rows."""
    job = [__version__, model.file.sha256(), reading.describe(), dict(options.get("columns") or {})]
    return hashlib.sha256(json.dumps(job, sort_keys=True).encode()).hexdigest()


@dataclass(frozen=True)
class FolderRun:
    """What a worker needs to predict for any one partition. Each `file` is a path relative to both folders."""

    model: Model
    reading: ColumnReading
    input_folder: Path
    output_folder: Path
    key: str

    def is_up_to_date(self, file: Path) -> bool:
        return _read_metadata(self.output_folder / file, INPUT_HASH_KEY) == self._input_sha256(file)

    def predict(self, file: Path) -> Counter[str]:
        """Write one partition, and return how many of its rows have each flag."""
        metadata = provenance_of(self.model, self.reading) | {
            JOB_KEY: self.key,
            INPUT_HASH_KEY: self._input_sha256(file),
        }
        flag_counts: Counter[str] = Counter()
        output = self.output_folder / file
        output.parent.mkdir(parents=True, exist_ok=True)
        with open_catalog(self.input_folder / file) as source:
            stream = PredictionStream(self.model, source, self.reading)
            write_batches(output, stream.schema, stream.batches(report_flags=flag_counts.update), metadata)
        return flag_counts

    def _input_sha256(self, file: Path) -> str:
        try:
            with (self.input_folder / file).open("rb") as opened:
                return hashlib.file_digest(opened, "sha256").hexdigest()
        except FileNotFoundError as error:
            raise HifracError(f"Cannot read {error.filename}. Every worker must see the folders at one path.") from None


def _remove_stale_results(run: FolderRun, files: Sequence[Path], map_files: MapFiles) -> list[Path]:
    """Remove the results whose input has changed, and return the partitions that are still to be computed.

    All of them go before anything is computed, so that even an interrupted run leaves none among the new ones.
    """
    existing = _checked_results(run, files)
    done = {file for file, is_up_to_date in map_files(run.is_up_to_date, existing) if is_up_to_date}
    with interrupts_held():
        for stale in [Path(SUCCESS_FILE), *(file for file in existing if file not in done)]:
            (run.output_folder / stale).unlink(missing_ok=True)
    if existing:
        notes.info("%s of %s partitions are done already.", f"{len(done):,}", f"{len(files):,}")
    return [file for file in files if file not in done]


def _checked_results(run: FolderRun, files: Sequence[Path]) -> list[Path]:
    """Return the Parquet files in the output folder, and stop if any is not a result of this job.

    Such a file would be read as one of the partitions, and is not ours to remove.
    """
    results = parquet_files(run.output_folder)
    inputs = set(files)
    for file in results:
        key = _read_metadata(run.output_folder / file, JOB_KEY)
        if key is None:
            problem = "is damaged, or is no result of hifrac predict on a folder"
        elif key != run.key:
            problem = "was made with another model, other options or columns, or another version of hifrac"
        elif file not in inputs:
            problem = "is the result for a file that the input no longer has"
        else:
            continue
        raise HifracError(f"{run.output_folder / file} {problem}. Remove it, or choose another output folder.")
    return results


def _read_metadata(path: Path, key: str) -> str | None:
    """Return one entry of a Parquet file's metadata, or None if the file is missing, cut short, or not ours."""
    try:
        value = (pq.read_schema(path).metadata or {}).get(key.encode())
    except (OSError, pa.ArrowException):
        return None
    return None if value is None else value.decode()


def _predict_partitions(run: FolderRun, files: Sequence[Path], map_files: MapFiles) -> Counter[str]:
    """Write these partitions, and return how many of their rows have each flag."""
    flag_counts: Counter[str] = Counter()
    with track("Predicting partitions", len(files)) as advance:
        for file, counts_in_file in map_files(run.predict, files):
            output = run.output_folder / file
            if not output.exists():
                raise HifracError(f"A worker wrote {output}, but it is not here. Use a shared folder.")
            flag_counts += counts_in_file
            advance(1)
    return flag_counts


@contextmanager
def _workers(scheduler: Any) -> Iterator[MapFiles]:
    """Yield a way to map over files: in this process, or on the cluster of a Dask client or a scheduler's address."""
    if scheduler is None:
        yield lambda function, files: ((file, function(file)) for file in files)
        return
    distributed = import_extra("distributed", "dask")
    with ExitStack() as cleanup:
        client = cleanup.enter_context(_connect(distributed, scheduler)) if isinstance(scheduler, str) else scheduler
        if not client.nthreads():
            notes.info("The scheduler has no workers yet; waiting for one.")

        def map_on_cluster(function: Callable[[Path], Any], files: Sequence[Path]) -> Iterator[tuple[Path, Any]]:
            futures = dict(zip(client.map(function, files, pure=False), files, strict=True))
            cleanup.callback(client.cancel, list(futures))
            try:
                for future, result in distributed.as_completed(futures, loop=client.loop, with_results=True):
                    if future.cancelled():
                        raise distributed.CancelledError("the scheduler went away")
                    yield futures[future], result
            except (distributed.KilledWorker, distributed.CancelledError) as error:
                raise HifracError(f"The cluster failed ({error}). Run this again to complete the rest.") from error

        yield map_on_cluster


def _connect(distributed: Any, address: str) -> Any:
    try:
        # The address is parsed first, since a client that fails on a malformed one hangs when it is collected.
        distributed.comm.get_address_host_port(address)
        return distributed.Client(address, timeout=CONNECT_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise HifracError(f"Cannot reach a Dask scheduler at {address!r}: {error}") from error
