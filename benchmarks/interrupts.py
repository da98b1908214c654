"""Interrupt every command at random moments, in a folder that holds an earlier and different run.

A run must stop promptly, say so, and leave all of the earlier files or all of its own, and nothing else.
It needs the public catalogues in HIFRAC_DATA, which a loopback server also offers to `hifrac data`.
"""

import argparse
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote_plus

from benchmarks.markdown import show
from benchmarks.simulated import skyserver_table, with_hi_survey
from hifrac.report.folder import file_hashes
from hifrac.surveys.skyserver_sql import COLUMNS, END_MARK
from hifrac.tables.atomic import LOCK_FILE
from hifrac.tables.writing import write_table

HANG_S = 20
SDSS_ROWS = 20_000
DOWNLOAD = "alfalfa/a100.code12.table2.190808.csv"
SIGNALS = ([signal.SIGINT], [signal.SIGTERM], [signal.SIGINT, signal.SIGINT], [signal.SIGTERM, signal.SIGINT])
OUTCOMES = "Earlier files", "New files", "Resumable", "Hung", "Mixed or littered", "Wrong message"
TREES_ALONE = "{seed: 1, inputs: {paper: {models: [gbt]}, paper+distance: null, all: null, distance: null}}"


class Case(NamedTuple):
    """Command lines, which run in the output folder with the inputs one level above."""

    earlier: str
    later: str
    n_interrupts: int


CASES = {
    "predict": Case("predict ../few.csv -o out.fits", "predict ../many.csv -o out.fits", 12),
    "predict, a folder": Case("predict ../parts_0 -o out", "predict ../parts_1 -o out", 12),
    "match": Case("match ../few.csv -o out.csv", "match ../many.csv -o out.csv", 12),
    "plan": Case(*(f"plan ../few.csv --telescope gbt --hours {hours} -o out.csv" for hours in (2, 5)), 12),
    "census": Case(
        "census ../survey.csv --volume 1e5 --export-draws 3 --format fits -o out", "census ../few.csv -o out", 16
    ),
    "evaluate": Case(
        "evaluate ../survey.csv --model alfalfa-detected --format fits -o out", "evaluate ../survey.csv -o out", 12
    ),
    "train": Case(*(f"train ../survey.csv --name {name} -o out.safetensors --report out" for name in "ab"), 10),
    "reproduce": Case("reproduce --quick --config ../trees.yaml -o out", "reproduce --quick -o out", 4),
    "data download": Case("data list", f"data download {DOWNLOAD}", 5),
    "data sdss": Case(*(f"data sdss --server SERVER --dec 0 {north} -o out.fits" for north in (10, 20)), 5),
}


class Archive(SimpleHTTPRequestHandler):
    """Serves the public files slowly, and answers any SkyServer query with the same rows."""

    def do_GET(self) -> None:
        if "cmd=" not in self.path:
            return super().do_GET()
        counts = re.findall(r"AS (n\d+)", unquote_plus(self.path))
        rows = [[SDSS_ROWS] * len(counts)] if counts else [[n] * len(COLUMNS) for n in range(SDSS_ROWS)]
        lines = [[*(counts or COLUMNS), END_MARK], *([*row, 1] for row in rows)]
        self.send_response(200)
        self.end_headers()
        self.wfile.write("\n".join(",".join(map(str, line)) for line in lines).encode())
        return None

    def copyfile(self, source, destination) -> None:
        while block := source.read(1 << 16):
            destination.write(block)
            time.sleep(0.005)

    def log_message(self, *_: object) -> None:
        pass


def write_inputs(folder: Path) -> None:
    write_table(folder / "few.csv", skyserver_table(300))
    write_table(folder / "many.csv", skyserver_table(50_000))
    write_table(folder / "survey.csv", with_hi_survey(skyserver_table(200)))
    (folder / "trees.yaml").write_text(TREES_ALONE)
    for version in range(2):
        (parts := folder / f"parts_{version}").mkdir()
        for number in range(6):
            write_table(parts / f"{number}.parquet", skyserver_table(5000, seed=10 * version + number))


def start(line: str, folder: Path, server: str) -> subprocess.Popen:
    """The temporary folder lies within `folder`, so that litter there is seen too."""
    environment = os.environ | {"TMPDIR": str(folder), "HIFRAC_MIRROR": server, "no_proxy": "127.0.0.1"}
    environment["XDG_CACHE_HOME"] = str(folder.parent / "cache")
    if line.startswith("data"):
        environment["HIFRAC_DATA"] = str(folder)
    command = [sys.executable, "-m", "hifrac", *line.replace("SERVER", server).split()]
    return subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)


def contents(folder: Path) -> dict[str, str]:
    """The paper's finished fits are meant to stay, and its manifest holds timings, so differs in every run."""
    found = file_hashes(folder)
    found |= {name: "" for name in found if name.endswith(("manifest.json", ".hifrac-paper.json"))}
    found |= {path.name: "" for path in folder.rglob(".partial-folder")}
    return {name: digest for name, digest in found.items() if not re.search(rf"fits/\w|{LOCK_FILE}", name)}


def temporary_files(folder: Path) -> int:
    return sum(name.startswith((".partial-", "tmp")) for _, _, names in os.walk(folder) for name in names)


def wait_for_writing(process: subprocess.Popen, folder: Path, n_files: int = 1) -> None:
    while process.poll() is None and temporary_files(folder) < n_files:
        time.sleep(0.002)


def interrupt(process: subprocess.Popen, signals: list[signal.Signals], rng: random.Random) -> str | None:
    """What the run printed, or None if it hung."""
    for number in signals:
        process.send_signal(number)
        time.sleep(10 ** rng.uniform(-4, -1.5))
    try:
        return process.communicate(timeout=HANG_S)[1].decode()
    except subprocess.TimeoutExpired:
        process.kill()
        process.communicate()
        return None


def outcome(said: str | None, found: dict[str, str], old: dict[str, str], new: dict[str, str], status: int) -> str:
    if said is None:
        return "Hung"
    resumable = found.items() <= new.items() and "out/_SUCCESS" in set(new) - set(found)
    if found not in (old, new) and not resumable:
        return "Mixed or littered"
    # Before Python has loaded the program, and once it is shutting down, the signal itself ends the process.
    if status >= 0 and (found != new or status) and "hifrac: interrupted" not in said:
        return "Wrong message"
    if resumable:
        return "Resumable" if "partitions are kept" in said else "Wrong message"
    return "New files" if found == new else "Earlier files"


def try_case(case: Case, root: Path, server: str, rng: random.Random) -> tuple[Counter[str], float]:
    """The outcomes, and the longest that a run took to stop."""
    earlier, folder = root / "earlier", root / "output"

    def start_again() -> subprocess.Popen:
        shutil.rmtree(folder, ignore_errors=True)
        return start(case.later, shutil.copytree(earlier, folder), server)

    def finish(process: subprocess.Popen) -> None:
        said = process.communicate()[1]
        if process.returncode:
            sys.exit(said.decode())

    shutil.rmtree(earlier, ignore_errors=True)
    earlier.mkdir()
    (earlier / "notes.txt").write_text("the user's own")
    finish(start(case.earlier, earlier, server))
    began, process = time.monotonic(), start_again()
    wait_for_writing(process, folder)
    writing = time.monotonic()
    finish(process)
    whole_s, writing_s = time.monotonic() - began, time.monotonic() - writing
    old, new = contents(earlier), contents(folder)
    assert old != new, "the two runs must differ, or no mixture could be seen"

    outcomes, slowest_s = Counter[str](), 0.0
    for trial in range(case.n_interrupts):
        # In turn: anywhere; as the first write begins; while writing; as the last files gather for the swap.
        n_files, span_s = [(0, whole_s), (1, 0.002), (1, writing_s), (min(max(len(new) - 2, 1), 12), 0.01)][trial % 4]
        process = start_again()
        wait_for_writing(process, folder, n_files)
        time.sleep(rng.uniform(0, span_s))
        sent, said = time.monotonic(), interrupt(process, rng.choice(SIGNALS), rng)
        slowest_s = max(slowest_s, time.monotonic() - sent)
        result = outcome(said, contents(folder), old, new, process.returncode)
        if result in OUTCOMES[3:]:
            differing = sorted({name for name, _ in contents(folder).items() - old.items()})
            print(f"{result}: {case.later}, status {process.returncode}, changed {differing}\n{said}", file=sys.stderr)
        outcomes[result] += 1
    return outcomes, slowest_s


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", choices=CASES, action="append", help="one command; repeatable")
    options, rows, total = parser.parse_args(), [], Counter[str]()
    rng, handler = random.Random(options.seed), partial(Archive, directory=os.environ["HIFRAC_DATA"])
    os.environ["HIFRAC_DATA"] = str(Path(os.environ["HIFRAC_DATA"]).resolve())
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job would pass on "ignore".
    with tempfile.TemporaryDirectory() as root, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.handle_error = lambda *_: None  # An interrupted client breaks off.
        threading.Thread(target=server.serve_forever, daemon=True).start()
        write_inputs(Path(root))
        for name in options.only or CASES:
            outcomes, slowest_s = try_case(CASES[name], Path(root), f"http://127.0.0.1:{server.server_port}", rng)
            rows.append([name, outcomes.total(), *(outcomes[kind] for kind in OUTCOMES), f"{slowest_s:.2f}"])
            total += outcomes
    show("What interrupted runs left", ["Command", "Runs", *OUTCOMES, "Slowest stop, s"], rows)
    sys.exit(any(total[kind] for kind in OUTCOMES[3:]))


if __name__ == "__main__":
    main()
