"""Time `hifrac predict` from file to file, beside pyarrow merely reading that input and writing that output.

`python -m benchmarks.catalogue_speed [--rows 1000000 10000000] [--formats parquet csv fits]`
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.simulated import skyserver_table
from hifrac.tables.writing import write_batches

CHUNK_ROWS = 250_000
PEERS: dict[str, tuple[Callable[[Path], pa.Table], Callable[[pa.Table, Path], None]]] = {
    "parquet": (parquet.read_table, parquet.write_table),
    "csv": (csv.read_csv, csv.write_csv),
}
# Run from a small parent, since a child's peak memory starts at its parent's.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)
"""


def write_catalog(path: Path, n_rows: int) -> None:
    tables = (skyserver_table(min(CHUNK_ROWS, n_rows - start), start) for start in range(0, n_rows, CHUNK_ROWS))
    write_batches(path, skyserver_table(1).schema, (batch for table in tables for batch in table.to_batches()), {})


def time_predict(catalog: Path, output: Path) -> tuple[float, ...]:
    """Wall seconds, CPU seconds and peak MB."""
    command = [sys.executable, "-c", _MEASURE, sys.executable, "-m", "hifrac", "predict", catalog, "-o", output]
    return tuple(map(float, subprocess.check_output(list(map(str, command))).split()))


def time_pyarrow(extension: str, catalog: Path, output: Path) -> tuple[float, float]:
    """Wall and CPU seconds."""
    read, write = PEERS[extension]
    results = read(output)
    if extension == "csv":
        # Predictions are float32, whose digits pyarrow would otherwise be timed on as float64.
        ours = [name for name in results.column_names if name.startswith(("log_mhi", "log_gs", "hifrac_distance"))]
        results = results.cast(pa.schema(f.with_type(pa.float32()) if f.name in ours else f for f in results.schema))
    wall, cpu = time.perf_counter(), time.process_time()
    read(catalog)
    write(results, output)
    return time.perf_counter() - wall, time.process_time() - cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--formats", nargs="+", default=["parquet", "csv", "fits"])
    options = parser.parse_args()
    print("| Format | Rows | hifrac, s (CPU) | pyarrow, s (CPU) | Ratio | Peak MB |\n|---|---|---|---|---|---|")
    for extension in options.formats:
        for n_rows in options.rows:
            with tempfile.TemporaryDirectory() as folder:
                catalog, output = Path(folder, f"in.{extension}"), Path(folder, f"out.{extension}")
                write_catalog(catalog, n_rows)
                wall, cpu, peak_mb = time_predict(catalog, output)
                peer = " | "
                if extension in PEERS:
                    peer_wall, peer_cpu = time_pyarrow(extension, catalog, output)
                    peer = f"{peer_wall:.1f} ({peer_cpu:.1f}) | {wall / peer_wall:.2f}"
            print(f"| {extension} | {n_rows:,} | {wall:.1f} ({cpu:.1f}) | {peer} | {peak_mb:.0f} |", flush=True)


if __name__ == "__main__":
    main()
