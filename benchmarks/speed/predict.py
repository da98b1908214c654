"""Prediction in memory beside CatBoost and NGBoost, from file to file beside pyarrow, and from a cold start."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

import hifrac
from benchmarks.accuracy.paper_task import fitted_peers
from benchmarks.markdown import show
from benchmarks.simulated import skyserver_table
from benchmarks.speed.measure import HIFRAC, in_new_process, least_seconds, write_catalog
from benchmarks.speed.training import paper_task
from hifrac.galaxies.features import derive
from hifrac.models.inference import GalaxyArrays, compute_mean_and_std, run_compiled
from hifrac.models.output_columns import PREDICTION_COLUMNS
from hifrac.surveys.public import read_survey

SIZES = (1, 10**3, 10**6, 10**7)
PYARROW = {"parquet": (parquet.read_table, parquet.write_table), "csv": (csv.read_csv, csv.write_csv)}


def in_memory() -> None:
    """The peers are fitted to the paper's task, and get a ready matrix of its ten inputs."""
    model, peers, million = hifrac.load(), fitted_peers(), skyserver_table(10**6)
    from_features = partial(run_compiled, compute_mean_and_std, model.file)
    features = derive(read_survey(million)).feature_matrices(model.features)
    found: dict[str, list[str]] = {}
    for n_rows in SIZES:
        table = pa.concat_tables([million] * -(-n_rows // len(million)))[:n_rows]
        matrix = np.resize(paper_task()["training"][0], (n_rows, 10))
        values, errors = (np.tile(part[:, :n_rows], -(-n_rows // len(million))) for part in features)
        arrays = GalaxyArrays(values, errors, *np.zeros((3, n_rows), np.float32))
        jobs = {
            "CatBoost, mean and σ": partial(peers["CatBoost"].predict, np.asfortranarray(matrix)),
            "**hifrac**, mean and σ from features": partial(from_features, arrays),
            "**hifrac**, mean and σ from a catalogue": partial(model.mean_and_std, table),
            "NGBoost, mean and σ": partial(peers["NGBoost"].pred_dist, matrix),
            "**hifrac**, all columns from a catalogue": partial(model.predict, table),
        }
        for name, job in jobs.items():
            if name.startswith("NGBoost") and n_rows > 10**6:
                found[name].append("")
                continue
            seconds = least_seconds(job, 2 if name.startswith("NGBoost") or n_rows > 10**6 else 5)
            found.setdefault(name, []).append(
                f"{n_rows / seconds / 1e6:.2f} M/s" if n_rows >= 10**6 else f"{seconds * 1e3:.1f} ms"
            )
    show("In memory", ["Rows", *(f"{n:,}" for n in SIZES)], [[name, *cells] for name, cells in found.items()])


def _pyarrow_seconds(extension: str, catalog: Path, output: Path) -> float:
    read, write = PYARROW[extension]
    results = read(output)
    # Our results are float32, and pyarrow should not be timed on more digits than that.
    single = {field.name for field in PREDICTION_COLUMNS.schema if field.type == pa.float32()}
    results = results.cast(pa.schema(f.with_type(pa.float32()) if f.name in single else f for f in results.schema))
    return least_seconds(lambda: (read(catalog), write(results, output)), 1)


def file_to_file() -> None:
    rows = []
    for extension in ("parquet", "csv", "fits"):
        for n_rows in SIZES[1:]:
            with tempfile.TemporaryDirectory() as folder:
                catalog, output = Path(folder, f"in.{extension}"), Path(folder, f"out.{extension}")
                write_catalog(catalog, n_rows)
                used, peer = in_new_process(*HIFRAC, "predict", catalog, "-o", output), ["", ""]
                if extension in PYARROW and n_rows >= 10**6:
                    seconds = _pyarrow_seconds(extension, catalog, output)
                    peer = [f"{seconds:.1f}", f"{used.seconds / seconds:.2f}"]
            rows.append([extension, f"{n_rows:,}", f"{used.seconds:.1f}", *peer, f"{used.peak_mb:.0f}"])
    show("File to file", ["Format", "Rows", "`hifrac predict`, s", "pyarrow, s", "Ratio", "Peak MB"], rows)


def cold_start() -> None:
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, XDG_CACHE_HOME=folder):
        write_catalog(Path(folder, "one.csv"), 1)
        predict = partial(in_new_process, *HIFRAC, "predict", Path(folder, "one.csv"))
        found = {
            '`python -c "import jax, pyarrow"`': in_new_process(sys.executable, "-c", "import jax, pyarrow", repeats=7),
            "`hifrac predict`, one galaxy, the first time ever": predict(),
            "`hifrac predict`, one galaxy": predict(repeats=7),
            "`hifrac --help`": in_new_process(*HIFRAC, "--help", repeats=7),
        }
    show(
        "Cold start",
        ["Command", "Seconds", "Peak MB"],
        [[k, f"{u.seconds:.2f}", f"{u.peak_mb:.0f}"] for k, u in found.items()],
    )
