"""Running jobs side by side, and keeping each result so that an interrupted run resumes."""

import hashlib
import json
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from queue import Empty, SimpleQueue

import numpy as np
import safetensors
import safetensors.numpy

from hifrac import __version__
from hifrac.interrupts import interrupts_held
from hifrac.models.mixture import Mixture
from hifrac.paper.fits.experiments import Experiment, ExperimentResult, run_job
from hifrac.paper.fits.learners import Curves
from hifrac.paper.sample.galaxies import PaperSample
from hifrac.progress import notes, track
from hifrac.tables.atomic import atomic_path
from hifrac.threads import thread_pool, worker_threads
from hifrac.validation.scores import GalaxyScores

MIXTURE_PARTS = ("weights", "means", "sigmas")


def _path(job: Experiment, sample: PaperSample, folder: Path) -> Path:
    """Named by all that the result depends on, so that no other configuration can pick it up."""
    digest = hashlib.sha256(f"{__version__} {job!r}".encode())
    for array in (*sample.rows(job.holdout).values(), *sample.columns.values()):
        digest.update(array.tobytes())
    return folder / f"{job.name}_{digest.hexdigest()[:12]}.safetensors"


def _save(outcome: ExperimentResult, path: Path) -> None:
    arrays = {"model_file": np.frombuffer(outcome.model_file, np.uint8)}
    for index, scores in enumerate(outcome.scores.values()):
        arrays |= {f"{index}.{name}": values for name, values in asdict(scores).items()}
    for split, mixture in outcome.mixtures.items():
        arrays |= {f"{split}.{name}": getattr(mixture, name).astype(np.float32) for name in MIXTURE_PARTS}
    header = [list(outcome.scores), list(outcome.mixtures), outcome.curves, outcome.seconds]
    arrays = {name: np.ascontiguousarray(values) for name, values in arrays.items()}
    with interrupts_held(), atomic_path(path) as temporary:
        temporary.write_bytes(safetensors.numpy.save(arrays, {"outcome": json.dumps(header)}))


def _load(path: Path) -> ExperimentResult:
    with safetensors.safe_open(path, framework="numpy") as file:
        tests, splits, curves, seconds = json.loads(file.metadata()["outcome"])
        get = file.get_tensor
        scores = {
            (variant, split): GalaxyScores(*(get(f"{index}.{part.name}") for part in fields(GalaxyScores)))
            for index, (variant, split) in enumerate(tests)
        }
        mixtures = {split: Mixture(*(get(f"{split}.{name}") for name in MIXTURE_PARTS)) for split in splits}
        return ExperimentResult(scores, mixtures, curves and Curves(*curves), get("model_file").tobytes(), seconds)


def run_jobs(
    jobs: Sequence[Experiment],
    sample: PaperSample,
    folder: Path,
    description: str,
    meanwhile: Callable[[], None] | None = None,
) -> dict[Experiment, ExperimentResult]:
    """Run the jobs whose results `folder` lacks, one to a core. `meanwhile` runs in this thread as they start."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = {job: _path(job, sample, folder) for job in jobs}
    done = {}
    for job in jobs:
        with suppress(FileNotFoundError, safetensors.SafetensorError):  # Not run yet, or damaged since.
            done[job] = _load(paths[job])
    if done:
        notes.info("%s: resuming, with %d of %d fits done already.", description, len(done), len(jobs))
    stopping = threading.Event()

    def stop_if_asked(epochs: float) -> None:
        if stopping.is_set():
            raise CancelledError

    def run_and_save(job: Experiment) -> ExperimentResult:
        stop_if_asked(0)
        _save(run_job(job, sample, stop_if_asked), paths[job])
        return _load(paths[job])  # As a resumed run would see it, to the last digit.

    finished: SimpleQueue[Future] = SimpleQueue()
    with thread_pool(worker_threads()) as start, track(description, len(jobs) - len(done)) as advance:
        try:
            pending = {start(finished, run_and_save, job): job for job in jobs if job not in done}
            if meanwhile:
                meanwhile()
            while pending:
                try:
                    future = finished.get(timeout=1)
                except Empty:
                    advance(0)
                    continue
                job = pending.pop(future)
                done[job] = future.result()
                notes.info("[%d/%d] %s: %.0f s", len(done), len(jobs), job.name, done[job].seconds)
                advance(1)
        finally:
            stopping.set()
    return {job: done[job] for job in jobs}
