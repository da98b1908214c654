"""Round trips, checked against astropy and pyarrow as independent readers."""

import csv
import errno
import gzip
import io
import subprocess
import sys

import astropy.units as u
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Column, MaskedColumn, Table
from hypothesis import given
from hypothesis import strategies as st

from hifrac import read
from hifrac.errors import HifracError
from hifrac.tables import arrow
from hifrac.tables.arrow import described_field, field_metadata
from hifrac.tables.atomic import atomic_path
from hifrac.tables.source import open_catalog
from hifrac.tables.writing import write_batches, write_table, write_text
from tests.loading import load_columns

VALUES = {
    "objID": [1237648675603808635, None, -(2**63)],
    "specObjID": [14075000000000000001, None, 5],
    "name": ["007", 'Arp 2, "Müller"', "a long name at the very end"],
    "r50": [1.5, None, 0.25],
    "clean": [True, False, True],
}
SCHEMA = pa.schema(
    [
        described_field("objID", pa.int64(), "Identifier"),
        pa.field("specObjID", pa.uint64()),
        pa.field("name", pa.string()),
        described_field("r50", pa.float32(), "Half-light radius", "kpc"),
        pa.field("clean", pa.bool_()),
    ]
)
TABLE = pa.table(VALUES, SCHEMA)
RICH = ["fits", "fits.gz", "parquet", "ecsv", "vot"]


def read_arrow(path):
    with open_catalog(path) as source:
        return source.read_all()


@pytest.mark.parametrize("extension", [*RICH, "csv", "CSV.GZ", "tsv", "txt"])
def test_every_value_survives_when_written_a_row_at_a_time(tmp_path, extension):
    path = tmp_path / f"out.{extension}"
    assert write_batches(path, SCHEMA, TABLE.to_batches(1), {}) == 3
    found = read_arrow(path).to_pydict()
    found["specObjID"] = [int(value) if value else None for value in found["specObjID"]]
    assert found == VALUES
    assert [file.name for file in tmp_path.iterdir()] == [path.name]


@pytest.mark.parametrize("extension", [*RICH, "csv", "txt"])
def test_no_rows(tmp_path, extension):
    write_table(tmp_path / f"out.{extension}", TABLE[:0])
    found = read_arrow(tmp_path / f"out.{extension}")
    assert (found.column_names, len(found)) == (list(VALUES), 0)


@pytest.mark.parametrize("extension", RICH)
@pytest.mark.filterwarnings("ignore:No table..len")
def test_astropy_sees_units_descriptions_and_provenance(tmp_path, extension):
    path, how = tmp_path / f"out.{extension}", "r50_kpc = r50 × 1; " * 9 + "end"
    write_table(path, TABLE, {"hifrac_columns": how})
    found = Table.read(path)
    assert (found["r50"].unit, found["r50"].description) == (u.kpc, "Half-light radius")
    assert field_metadata(read_arrow(path).schema.field("r50"), "description") == "Half-light radius"
    if extension == "vot":
        assert how in path.read_text()
    else:
        assert found.meta["hifrac_columns"] in (how, how.replace("×", r"\xd7"))
    if extension != "parquet":
        assert found["objID"].tolist() == VALUES["objID"]
        assert [int(cell) if cell else None for cell in found["specObjID"].tolist()] == VALUES["specObjID"]


@pytest.fixture
def astronomers_table():
    return Table(
        [
            MaskedColumn([2**62 + 1, 2, 3], "id", mask=[False, True, False], description="Identifier"),
            Column(np.array([9.5, 10, 11], ">f4"), "log_mstar"),
            Column([0.5, 1, 2], "r50", unit="arcmin"),
            Column(np.arange(12.0).reshape(3, 2, 2), "profile"),
            Column(np.array([1, 2, 60000], np.uint16), "count"),
            Column(["a", "bb", "ccc"], "name"),
        ]
    )


@pytest.mark.parametrize("written", ["fits", "parquet", "ecsv", "vot"])
@pytest.mark.parametrize("kept", ["fits", "parquet", "ecsv", "vot"])
def test_astropys_files_come_back_unchanged(tmp_path, astronomers_table, written, kept):
    if "vot" in (written, kept) or written == "parquet":
        del astronomers_table["profile", "count"]
    if written == "parquet":
        astronomers_table["log_mstar"] = astronomers_table["log_mstar"].astype("f4")
    astronomers_table.write(tmp_path / f"in.{written}", format="votable" if written == "vot" else None)
    write_table(tmp_path / f"out.{kept}", read_arrow(tmp_path / f"in.{written}"))
    found = read(tmp_path / f"out.{kept}")
    assert found.colnames == astronomers_table.colnames
    for name in found.colnames:
        assert found[name].tolist() == astronomers_table[name].tolist()
        assert found[name].unit == astronomers_table[name].unit
    assert found["id"].description == "Identifier"


@pytest.mark.parametrize("padding", range(0, 12, 3))
def test_long_descriptions_reach_astropy_through_fits(tmp_path, padding):
    text = "x" * padding + 'a "long" one:  it\'s # spaced ' * 8 + "out"
    write_table(tmp_path / "out.fits", pa.table([[1]], schema=pa.schema([described_field("a b", pa.int64(), text)])))
    assert Table.read(tmp_path / "out.fits")["a b"].description == text


def test_fits_streams_in_slabs(tmp_path, astronomers_table, monkeypatch):
    monkeypatch.setattr(arrow, "BATCH_ROWS", 2)
    astronomers_table.write(tmp_path / "in.fits")
    with open_catalog(tmp_path / "in.fits") as source:
        assert [len(batch) for batch in source.batches()] == [2, 1]
        assert source.read_all()["id"].to_pylist() == [2**62 + 1, None, 3]


def test_fits_ascii_tables_and_uneven_cells(tmp_path):
    fits.TableHDU.from_columns([fits.Column("z", "F6.3", array=[0.02, 0.5])]).writeto(tmp_path / "text.fits")
    assert read_arrow(tmp_path / "text.fits")["z"].to_pylist() == [0.02, 0.5]
    uneven = fits.Column("x", "PJ()", array=np.array([np.array([1]), np.array([2, 3])], object))
    fits.BinTableHDU.from_columns([uneven]).writeto(tmp_path / "uneven.fits")
    table = read_arrow(tmp_path / "uneven.fits")
    assert table["x"].to_pylist() == [[1], [2, 3]]
    write_batches(tmp_path / "out.fits", table.schema, table.to_batches(1), {})
    assert list(Table.read(tmp_path / "out.fits")["x"]) == ["[1]", "[2, 3]"]


@pytest.mark.parametrize("extension", ["fits", "vot"])
def test_a_logarithmic_unit_moves_to_the_description(tmp_path, extension):
    write_table(tmp_path / f"out.{extension}", read_arrow(Table({"log_mstar": [9.0] * u.dex(u.solMass)})))
    assert "dex(solMass)" in read(tmp_path / f"out.{extension}")["log_mstar"].description


@pytest.mark.parametrize("extension", ["fits", "csv", "ecsv"])
def test_dictionaries_dates_and_records_become_text(tmp_path, extension):
    words = pa.DictionaryArray.from_arrays([1, 1], ["unused and very long", "ok"])
    table = pa.table({"flag": words, "day": pa.array([0, 1], pa.date32()), "record": [{"a": 1}, {"a": 2}]})
    write_table(tmp_path / f"out.{extension}", table)
    found = Table.read(tmp_path / f"out.{extension}")
    assert tuple(found[1]) == ("ok", "1970-01-02", '{"a": 2}')
    assert found["flag"].dtype.itemsize <= 8


@pytest.mark.parametrize("kept_bytes", [100, 2880, 4000, 5800])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_truncated_fits_file_says_so(tmp_path, saved, astronomers_table, kept_bytes, pack):
    del astronomers_table["id"]
    astronomers_table.write(tmp_path / "whole.fits")
    with pytest.raises(HifracError, match="truncated"):
        read_arrow(saved(pack((tmp_path / "whole.fits").read_bytes()[:kept_bytes]), "cut.fits"))


DESCRIPTION = """{rule}
Byte-by-byte Description of file: table1.dat
{dashes}
   Bytes Format Units   Label     Explanations
{dashes}
   1-  2 I2     h       RAh       Hour
   4-  5 I2     min     RAm       Minute
       7 A1     ---     DE-       Sign
   8-  9 I2     deg     DEd       Degree
  11- 12 I2     arcmin  DEm       Arcminute
  14- 18 F5.2   [solMass] logM*   Stellar mass
{dashes}
""".format(rule="=" * 80, dashes="-" * 80)
ROWS = " 1 30 -00 30  9.50\n12 00 +10 15   ---\n"


@pytest.mark.parametrize("with_readme", [False, True])
def test_journal_tables(saved, with_readme):
    if with_readme:
        saved(DESCRIPTION, "ReadMe")
    path = saved(gzip.compress(ROWS.encode()), "table1.dat.gz") if with_readme else saved(DESCRIPTION + ROWS)
    inputs = load_columns(path)[1]
    np.testing.assert_equal(inputs, {"ra": [22.5, 180], "dec": [-0.5, 10.25], "log_mstar": [9.5, np.nan]})


def test_ipac_and_sextractor(tmp_path, saved):
    Table({"ra": [1.5], "r50": [1.0] * u.arcmin}).write(tmp_path / "in.tbl", format="ipac")
    assert load_columns(tmp_path / "in.tbl", need=())[1]["r50_arcsec"] == [60]
    catalog = saved("#   1 NUMBER  Running number\n#   2 ALPHA_J2000  Right ascension [deg]\n 1 10.5\n")
    assert load_columns(catalog, need=())[1]["ra"] == [10.5]


def as_csv(cells):
    file, table = io.BytesIO(), pa.table({"a": pa.array(cells, pa.string()), "b": range(len(cells))})
    write_text(file, table.schema, table.to_batches(), {}, ",")
    return [row[0] for row in csv.reader(io.StringIO(file.getvalue().decode(), newline=""))][1:]


@given(st.lists(st.text("ab ,\"'\r\n\té#", max_size=6), min_size=1))
def test_any_text_survives_csv(cells):
    assert as_csv(cells) == cells


def test_formulas_stay_text_and_signed_values_stay_as_they_are():
    formulas = ["=A1", "+A1", "-A1", "@SUM(A1)", "-2+3", "\t=A1", " =A1", "-1+cmd|' /C calc'!A0"]
    values = ["-1.5", "+2e-3", "-00:30:15.2", "+05 26 36", "-00d30m15s", "-12°30′", "---", "-", "<b>", " 1"]
    assert as_csv(formulas + values) == [f"'{cell}" for cell in formulas] + values


def test_text_to_text_keeps_every_cell_as_typed(saved, tmp_path):
    text = 'id,z,mag_r,note\n007,0.0200,1.5E1,"a, b"\n14075000000000000001123,+.03,---,\n'
    with open_catalog(saved(text), output=tmp_path / "out.csv") as source:
        write_batches(tmp_path / "out.csv", source.schema, source.batches(), {})
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize("extension", ["csv", "fits", "parquet", "ecsv"])
def test_an_interruption_leaves_the_earlier_output(saved, tmp_path, extension):
    def interrupted():
        yield from TABLE.to_batches(1)
        raise KeyboardInterrupt

    path = saved("earlier", f"out.{extension}")
    with pytest.raises(KeyboardInterrupt):
        write_batches(path, SCHEMA, interrupted(), {})
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_a_full_disk_is_named(tmp_path):
    with pytest.raises(HifracError, match="No space left"), atomic_path(tmp_path / "out.csv") as temporary:
        temporary.write_text("half")
        raise OSError(errno.ENOSPC, "full")
    assert not list(tmp_path.iterdir())


def test_bad_outputs_are_refused_before_reading(saved, tmp_path):
    path = saved("")
    (tmp_path / "link.csv").symlink_to(path)
    (tmp_path / "hard.csv").hardlink_to(path)
    causes = {"out.doc": "extension", "no/out.csv": "does not exist", ".": "a folder"}
    for name, cause in (causes | dict.fromkeys((path.name, "link.csv", "hard.csv"), "is the input")).items():
        with pytest.raises(HifracError, match=cause):
            open_catalog(path, output=tmp_path / name)


def test_csv_and_parquet_load_neither_astropy_nor_scipy(tmp_path):
    script = """
import sys
from hifrac.catalogues.loading import load_catalog
from hifrac.tables.writing import write_table
write_table("out.parquet", load_catalog("-")._held)
write_table("-", load_catalog("out.parquet")._held)
assert not {"astropy", "scipy"} & set(sys.modules)
"""
    text = "id;ra;cz;mag_r\n;h:m:s;m/s;mag\n=A1;01:30:00;6e6;15,5\nb;02:00:00;---;16\n"
    done = subprocess.run([sys.executable, "-c", script], input=text, text=True, capture_output=True, cwd=tmp_path)
    assert (done.stderr, done.stdout) == ("", "id,ra,cz,mag_r\n'=A1,01:30:00,6000000,15.5\nb,02:00:00,,16\n")
    assert pq.read_schema(tmp_path / "out.parquet").field("cz").metadata == {b"unit": b"m/s"}


def test_numbers_that_repeat_are_printed_as_any_others(tmp_path):
    values = np.resize([0.0, -0.0, 17.25, 1e-7, np.nan, np.inf], 30_000)
    table = pa.table({"x": pa.array(values, mask=np.arange(30_000) % 7 == 0), "n": np.arange(30_000)})
    write_table(tmp_path / "long.csv", table)
    write_table(tmp_path / "short.csv", table[:100])
    assert (tmp_path / "long.csv").read_text().startswith((tmp_path / "short.csv").read_text())
