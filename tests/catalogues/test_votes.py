"""No reading depends on the order of the rows, nor on how many hold nothing."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hifrac
from benchmarks.simulated import skyserver_table
from hifrac.catalogues.reading import read_columns
from hifrac.catalogues.terms import Cells
from hifrac.catalogues.votes import Question, decided_by_all_rows
from hifrac.errors import HifracError
from hifrac.tables.source import SAMPLE_ROWS, open_catalog
from hifrac.tables.writing import write_table
from tests.loading import load_columns

N, N_PADDING = 60, 10_000
SIMULATED = skyserver_table(N, seed=3)
Z, MAG_G, MAG_R, MAG_Z = (SIMULATED[name].to_numpy() for name in ("z", "modelMag_g", "modelMag_r", "modelMag_z"))
# Each column's meaning rests on its values.
TABLES = {
    "guesses": {"v": Z * 299_792, "gmag": MAG_G, "r": MAG_R, "z": MAG_Z, "mstar": 10 ** (16 - 0.4 * MAG_R)},
    "a join": {"z_1": Z, "z_2": MAG_Z, "rmag_1": MAG_R, "rmag_2": MAG_R, "incl": np.linspace(20, 85, N)},
    "h = 1": {"z": Z, "mag_r": MAG_R, "M_r": MAG_R - 5 * np.log10(Z * 2998) - 25},
    "velocities": {"redshift": Z * 299_792, "rmag": MAG_R},
}


def arranged(name, padding, seed):
    """Rows of `padding`, then the table's in a random order. `row` numbers the table's own from 1."""
    order = np.random.default_rng(seed).permutation(N)
    columns = {key: [padding] * N_PADDING + list(values[order]) for key, values in TABLES[name].items()}
    return pa.table({"row": [0] * N_PADDING + list(order + 1), **columns})


def outcome(catalog, output=None):
    """The medians of the table's own rows, or the start of the refusal."""
    try:
        result = hifrac.predict(catalog, output)
    except HifracError as refusal:
        return str(refusal).split(":")[0]
    result = result if output is None else pq.read_table(output)
    rows, medians = np.asarray(result["row"]), np.asarray(result["log_mhi_p50"], float)
    return medians[np.argsort(rows)[-N:]].round(4).tolist()


@pytest.fixture(scope="module")
def expected():
    found = {name: outcome(pa.table({"row": np.arange(N) + 1, **columns})) for name, columns in TABLES.items()}
    assert [isinstance(one, str) or not np.isfinite(one).all() for one in found.values()] == [False, False, True, True]
    return found


@given(
    st.sampled_from(list(TABLES)), st.sampled_from([None, 0.0, -1.0, 99.0, -99.0, 99.99, -9999.0]), st.integers(0, 99)
)
def test_padding_and_shuffling_in_memory(expected, name, padding, seed):
    table = arranged(name, padding, seed)
    assert outcome(table) == expected[name]
    assert outcome(table.take(np.random.default_rng(seed).permutation(len(table)))) == expected[name]


@pytest.mark.parametrize("extension", ["csv", "fits", "parquet", "ecsv", "vot"])
@pytest.mark.parametrize(("name", "padding"), [("guesses", None), ("a join", 99.0), ("h = 1", -99.0)])
def test_padding_and_shuffling_in_files(expected, tmp_path, extension, name, padding):
    write_table(path := tmp_path / f"galaxies.{extension}", arranged(name, padding, seed=len(extension)))
    assert outcome(path, tmp_path / "out.parquet") == expected[name]


def test_text_kept_as_typed_and_folders(expected, tmp_path):
    write_table(tmp_path / "in.csv", table := arranged("guesses", 0.0, seed=1))
    hifrac.predict(tmp_path / "in.csv", tmp_path / "out.csv")
    copied = hifrac.read(tmp_path / "out.csv")[N_PADDING:]
    assert np.asarray(copied["log_mhi_p50"])[np.argsort(copied["row"])] == pytest.approx(expected["guesses"], abs=1e-3)
    (tmp_path / "parts").mkdir()
    for start in range(0, len(table), 3000):
        pq.write_table(table[start : start + 3000], tmp_path / "parts" / f"{start}.parquet")
    assert outcome(tmp_path / "parts", tmp_path / "predicted") == expected["guesses"]


@pytest.mark.parametrize(
    "cells",
    [
        {"log_mstar": ("9", "9"), "logMHI": ("9.5", "<9")},
        {"cz": ("1,234", "1234,5"), "log_mstar": ("9", "9")},
        {"ra": (None, "150:30:00"), "log_mstar": ("9", "9")},
        {"z": ("0.02", "0.02"), "mag_r": ("-19", "15")},
    ],
)
def test_a_misleading_start_is_outvoted(cells):
    table = pa.table({name: [start] * SAMPLE_ROWS + [rest] * 5000 for name, (start, rest) in cells.items()})
    forward, backward = (read_columns(open_catalog(rows)) for rows in (table, table[::-1]))
    assert forward == backward


@given(st.integers(0, 99), st.floats(0, 1), st.sampled_from([0, 0.5, 0.9, 1]), st.integers(1, 3))
def test_stopping_early_gives_the_answer_of_a_full_count(seed, inside, share, fewest):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random(150_000) < 0.2, np.nan, np.where(rng.random(150_000) < inside**4, 5.0, 7))
    values = (np.sort(values), np.sort(values)[::-1], values)[seed % 3]
    question = Question(Cells("x"), 4, 6, share, fewest)
    answer = decided_by_all_rows(open_catalog(pa.table({"x": values})), lambda votes: votes.ask(question))
    assert answer == ((values == 5).sum() >= max(fewest, share * np.isfinite(values).sum()))


def test_a_sound_table_is_cleared_by_a_part_of_its_rows():
    source, n_read = open_catalog(pa.concat_tables([skyserver_table(10_000)] * 50)), []
    batches = source.batches
    source.batches = lambda: (n_read.append(len(batch)) or batch for batch in batches())
    read_columns(source)
    assert 0 < sum(n_read) <= 0.25 * source.n_rows


def test_a_remembered_reading_is_put_to_each_new_table():
    def read(z):
        return load_columns(pa.table({"z": [z], "mag_r": [16.0], "distance_mpc": [128.0]}))[2]

    assert read(0.03) is read(0.031)
    assert "mag_z" in read(15.5).names - read(0.03).names
    with pytest.raises(HifracError):
        read(9000.0)
