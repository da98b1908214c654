import os
import signal
import socket
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster, WorkerPlugin

import hifrac
from benchmarks.simulated import skyserver_table
from hifrac.models import folders
from hifrac.tables.atomic import locked
from hifrac.tables.large import parquet_files

SIZES = {"a.parquet": 0, "b.parquet": 3, "c/deep.pq": 2500, "c/empty.parquet": 0, "d.parquet": 700, "e.parquet": 97}
WHOLE = skyserver_table(sum(SIZES.values()))


@pytest.fixture
def source(tmp_path):
    start = 0
    for name, size in SIZES.items():
        (path := tmp_path / "in" / name).parent.mkdir(exist_ok=True)
        pq.write_table(WHOLE.slice(start, size), path)
        start += size
    (tmp_path / "in" / "_metadata.parquet").write_text("not data")
    return tmp_path / "in"


@pytest.fixture
def target(tmp_path):
    return tmp_path / "out"


def rows_in(folder):
    return pa.concat_tables(pq.read_table(folder / file) for file in parquet_files(folder)).to_pydict()


def inodes(folder):
    return {
        str(file): ((folder / file).stat().st_ino, (folder / file).stat().st_mtime_ns) for file in parquet_files(folder)
    }


def test_a_folder_equals_the_single_table_row_for_row(cli, source, target):
    finished = cli("predict", source, "-o", target)
    assert finished.status == 0
    assert finished.err.count("Columns:") == 1
    assert set(inodes(target)) == set(SIZES)
    assert rows_in(target) == hifrac.predict(WHOLE).to_pydict()
    assert (target / "_SUCCESS").exists()


def test_a_rerun_does_only_what_is_missing_or_changed(source, target):
    hifrac.predict(source, target)
    before = inodes(target)
    (target / "d.parquet").unlink()
    (target / "c" / ".partial-0000-deep.pq").write_text("left by a killed worker")
    stamp = (source / "e.parquet").stat()
    pq.write_table(skyserver_table(97, seed=5), source / "e.parquet")
    os.utime(source / "e.parquet", ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    assert hifrac.predict(source, target) == len(WHOLE)
    assert {name for name, mark in inodes(target).items() if mark != before[name]} == {"d.parquet", "e.parquet"}
    assert rows_in(target) == hifrac.predict(pa.table(rows_in(source))).to_pydict()
    assert not list(target.rglob(".partial-*"))


def test_an_interrupted_rerun_leaves_no_stale_result(source, target, monkeypatch):
    hifrac.predict(source, target)
    pq.write_table(skyserver_table(5), source / "e.parquet")
    monkeypatch.setattr(folders.FolderRun, "predict", lambda *_: signal.default_int_handler(signal.SIGINT, None))
    with pytest.raises(KeyboardInterrupt):
        hifrac.predict(source, target)
    assert set(inodes(target)) == set(SIZES) - {"e.parquet"}
    assert not (target / "_SUCCESS").exists()


def test_a_second_run_is_refused_and_the_lock_upsets_no_reader(source, target):
    with locked(target), pytest.raises(hifrac.HifracError, match="Another run is writing"):
        hifrac.predict(source, target)
    assert not inodes(target)
    hifrac.predict(source, target)
    assert pq.read_table(target).num_rows == len(WHOLE)


def test_a_file_from_an_earlier_runs_worker_is_not_marked_as_a_success(source, target, monkeypatch):
    def predict_then_lose(run, file):
        counts = predict(run, file)
        predict(replace(run, key="another model"), Path("b.parquet"))
        return counts

    predict = folders.FolderRun.predict
    monkeypatch.setattr(folders.FolderRun, "predict", predict_then_lose)
    with pytest.raises(hifrac.HifracError, match="another model"):
        hifrac.predict(source, target)
    assert not (target / "_SUCCESS").exists()


@pytest.mark.parametrize("options", [("--model", "alfalfa-detected"), ("--column", "log_mstar=")])
def test_results_of_another_model_or_reading_are_never_mixed_in(cli, source, target, options):
    hifrac.predict(source, target)
    (target / "d.parquet").unlink()
    before = inodes(target)
    finished = cli("predict", source, "-o", target, *options)
    assert (finished.status, "another model, other options" in finished.err) == (2, True)
    assert inodes(target) == before


def test_files_that_are_not_this_runs_are_left_alone(source, target):
    hifrac.predict(source, target)
    (source / "e.parquet").unlink()
    with pytest.raises(hifrac.HifracError, match="no longer has"):
        hifrac.predict(source, target)
    pq.write_table(WHOLE[:2], target / "b.parquet")
    with pytest.raises(hifrac.HifracError, match="no result of hifrac"):
        hifrac.predict(source, target)
    assert pq.read_table(target / "b.parquet") == WHOLE[:2]


@pytest.mark.parametrize(
    ("output", "message"),
    [("in", "outside"), ("in/c/out", "outside"), (".", "outside"), ("out.csv", "must be one too")],
)
def test_bad_outputs_are_refused(source, output, message):
    with pytest.raises(hifrac.HifracError, match=message):
        hifrac.predict(source, source.parent / output)


def test_partitions_that_disagree_are_named(source, target):
    pq.write_table(WHOLE[:2].drop_columns("expAB_r"), source / "f.parquet")
    with pytest.raises(hifrac.HifracError, match=r"f\.parquet has expAB_r"):
        hifrac.predict(source, target)
    in_radians = WHOLE.schema.set(1, pa.field("ra", pa.float64(), metadata={"unit": "rad"}))
    pq.write_table(WHOLE[:2].cast(in_radians), source / "f.parquet")
    with pytest.raises(hifrac.HifracError, match=r"numbers in rad in f\.parquet"):
        hifrac.predict(source, target)
    assert not target.exists()


def test_a_scheduler_that_does_not_answer_gets_a_message(cli, source, target, monkeypatch):
    monkeypatch.setattr(folders, "CONNECT_TIMEOUT_S", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        finished = cli("predict", source, "-o", target, "--scheduler", f"tcp://127.0.0.1:{closed.getsockname()[1]}")
    assert (finished.status, "Cannot reach a Dask scheduler" in finished.err) == (2, True)
    assert "unknown address scheme" in cli("predict", source, "-o", target, "--scheduler", "nowhere://").err
    assert "no folder" in cli("predict", source / "b.parquet", "--scheduler", "unused").err


def test_a_cluster_that_loses_a_worker_midway_gives_the_same_rows(cli, source, target, tmp_path):
    killed = tmp_path / "killed"

    class DieWhileWriting(WorkerPlugin):
        """The first worker to begin a partition, once another is finished, is killed with its file open."""

        def setup(self, worker):
            from hifrac.tables import parquet

            write = parquet.write_parquet

            def write_or_die(file, *arguments):
                if parquet_files(target) and not killed.exists():
                    killed.write_text(str(os.getpid()))
                    os.kill(os.getpid(), signal.SIGKILL)
                write(file, *arguments)

            parquet.write_parquet = write_or_die

    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with LocalCluster(n_workers=2, threads_per_worker=1, **on_loopback) as cluster, Client(cluster) as client:
        client.register_plugin(DieWhileWriting())
        workers = client.run(os.getpid).values()
        assert cli("predict", source, "-o", target, "--scheduler", cluster.scheduler_address).status == 0
        assert int(killed.read_text()) in workers
        assert rows_in(target) == hifrac.predict(WHOLE).to_pydict()
        assert not list(target.rglob(".partial-*"))

        (target / "b.parquet").unlink()
        before = inodes(target)
        hifrac.predict(source, target, scheduler=client)
        assert inodes(target).items() > before.items()

        import dask.dataframe as dd

        lazy = hifrac.predict(dd.from_pandas(WHOLE.to_pandas(), npartitions=3))
        assert lazy["log_mhi_p50"].compute().tolist() == rows_in(target)["log_mhi_p50"]
