"""Time `hifrac plan` and `hifrac census` from a cold start, on a million simulated galaxies and on 600."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from hifrac.report.page import Table

JOBS = {
    "plan": [
        "plan optical.csv --telescope gbt --hours 200 -o out.csv",
        "plan matched.parquet --telescope fast --hours 200 --rank quantile -o out.csv",
        "plan optical.csv --survey wallaby -o out.parquet",
        "plan matched.parquet --telescope meerkat --minutes 60 -o out.parquet",
    ],
    "census": [
        "census optical.csv --by log_mstar -o out",
        "census matched.parquet --by log_mstar --volume 1e7 --format parquet -o out",
    ],
}


def write_catalogs(folder: str, n_rows: int) -> None:
    """`matched` has a limit for every galaxy and a measurement for some, as from a shallow blind survey."""
    import numpy as np
    import pyarrow as pa
    from pyarrow import csv, parquet

    import hifrac
    from benchmarks.simulated import skyserver_table

    table = skyserver_table(n_rows)
    csv.write_csv(table, Path(folder, "optical.csv"))
    log_mhi = hifrac.load().distribution(table).rvs(random_state=0)
    limit = 9.4 + 2 * np.log10(table["z"].to_numpy() / 0.03)
    table = table.append_column("log_mhi", pa.array(log_mhi, mask=log_mhi < limit))
    parquet.write_table(table.append_column("log_mhi_limit", pa.array(limit)), Path(folder, "matched.parquet"))


def measure(command: str, folder: str) -> list[str]:
    started = time.perf_counter()
    arguments = [sys.executable, "-m", "hifrac", *command.split()]
    with subprocess.Popen(arguments, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"hifrac {command} failed")
    wall, cpu = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return [f"{wall:.1f}", f"{cpu:.1f}", f"{usage.ru_maxrss / 1e6:.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    commands, rows = JOBS[parser.parse_args().job], []
    for n_rows, chosen in (600, commands[:1]), (1_000_000, commands):
        with tempfile.TemporaryDirectory() as folder:
            # In another process, since a child's peak memory starts from its parent's.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_catalogs, folder, n_rows).result()
            rows += [[f"`{command}`", f"{n_rows:,}", *measure(command, folder)] for command in chosen]
    print(Table(["Command", "Rows", "Seconds", "CPU seconds", "Peak GB"], rows).markdown())


if __name__ == "__main__":
    main()
