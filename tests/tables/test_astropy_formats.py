"""Journal, IPAC and SExtractor tables, and VOTables as their standard defines them."""

import gzip
from math import inf
from xml.etree import ElementTree

import astropy.units as u
import numpy as np
import pyarrow as pa
import pytest
from astropy.io import votable
from astropy.table import Table

from hifrac.errors import HifracError
from hifrac.tables.source import open_catalog
from hifrac.tables.writing import write_table
from tests.loading import load_columns
from tests.tables.samples import MRT, read_arrow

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


def test_a_votable_has_unique_ids_standard_infinities_and_legal_characters(tmp_path):
    table = pa.table({"hifrac_model": ["a\x07", "b"], "a b": [inf, -inf], "a_b": [1, 2]})
    write_table(tmp_path / "out.vot", table, {"hifrac_model": "a"})
    elements = list(ElementTree.parse(tmp_path / "out.vot").iter())
    ids = [element.get("ID") for element in elements if element.get("ID")]
    assert len(set(ids)) == len(ids)
    assert [cell.text for cell in elements if cell.tag.endswith("TD")] == [r"a\x07", "+Inf", "1", "b", "-Inf", "2"]


def test_blanks_in_a_votables_logicals_and_vectors(tmp_path):
    table = pa.table({"ok": [True, None], "counts": pa.array([[1, None], [3, 4]], pa.list_(pa.int32(), 2))})
    write_table(tmp_path / "out.vot", table)
    ok, counts = votable.parse_single_table(tmp_path / "out.vot", verify="exception").fields
    assert (ok.datatype, counts.values.null) == ("boolean", -(2**31))
    assert read_arrow(tmp_path / "out.vot").to_pydict() == table.to_pydict()


def test_journal_rows_that_all_miss_their_bytes_are_split_on_spaces(inputs_of):
    # Every slice is still a number, but has lost a digit.
    assert inputs_of(MRT + "11  0.021 15.5 9.25\n13  0.042 17.5 9.75\n")["redshift"] == [0.021, 0.042]
    with pytest.raises(HifracError, match="no header that matches its rows"):
        inputs_of(MRT + "11  0.021 15.5 9.25 a\n13  0.042 17.5 9.75 b\n")


def test_the_local_volume_catalogue(real_data):
    with open_catalog(real_data / "lvg" / "lvg_table1.dat") as source:
        rows = source.read_all().to_pylist()
    read = [row for row in rows if not row["unread_text"]]
    assert len(read) > 0.98 * len(rows)
    assert all(row["Dis"] > 0 and row["Name"] for row in read)
