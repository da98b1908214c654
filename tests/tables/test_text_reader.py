"""Decimal marks, types and blanks are decided from all the rows, whatever their order."""

import random
from math import inf, nan

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hifrac.errors import HifracError
from hifrac.tables import text_rows
from hifrac.tables.arrow import field_metadata
from hifrac.tables.numbers import parse_numbers
from hifrac.tables.source import open_catalog


@pytest.mark.parametrize(
    "text",
    [
        'cz,mag_r\n"6,683.5",15.1\n"12,000",16\n',
        "cz;mag_r\n6.683,5;15,1\n12.000;16,5\n",
        "cz;mag_r\n6 683,5;15,1\n12 000;16",
    ],
)
def test_grouped_thousands(inputs_of, text):
    assert np.multiply(inputs_of(text)["redshift"], 299_792.458) == pytest.approx([6683.5, 12000])


def test_a_comma_that_could_mean_either_is_refused(inputs_of):
    with pytest.raises(HifracError, match="comma in 6,683 could be a decimal mark"):
        inputs_of("cz\tmag_r\n6,683\t15\n7,100\t16\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cz;mag_r\n6,683;15\n7100;16.25\n", r"comma in 6,683 .* its row and its column \(cz\) disagree"),
        ("cz;mag_r\n6.683,5;15,1\n12.000;16\n", r"point in 12.000 .* its row and its column \(cz\) disagree"),
        ("cz\tmag_r\n6,683\t15.125\n7100\t16,25\n", "comma in 6,683 .* disagree"),
        ("cz\tabsmag_r\n6683\t−19,125\n", "comma in −19,125 could be a decimal mark"),
    ],
)
def test_a_number_that_other_rows_would_change_is_refused(saved, text, cause):
    with pytest.raises(HifracError, match=cause):
        open_catalog(saved(text))


def test_lists_among_decimal_points_stay_text_with_no_decimal_mark(saved):
    with open_catalog(saved('z,mag_r,refs\n0.02,15.5,"1,2"\n0.03,16.5,"101,102"\n')) as source:
        assert source.read_all()["refs"].to_pylist() == ["1,2", "101,102"]
        assert field_metadata(source.schema.field("refs"), "decimal_mark") == ""


SPELLINGS = ["15", "15,200", "15.200", "15,25", "15.25", "1.234,5", "1,234.5", "−1,234", "faint"]


def first_row_as_numbers(path, rows, separator, keep_text):
    """NaN stands for a refusal, and for a column whose mark the reader leaves in doubt."""
    lines = [["id", "cz", "mag_r"], *(["A", *row] for row in rows)]
    path.write_text("".join(separator.join(line) + "\n" for line in lines), "utf-8")
    try:
        with open_catalog(path, keep_text=keep_text) as source:
            table = source.read_all()
    except HifracError:
        return np.full(2, nan)
    values = []
    for name in ("cz", "mag_r"):
        mark = field_metadata(table.schema.field(name), "decimal_mark")
        is_in_doubt = not mark and any("," in str(cell) for cell in table[name].to_pylist())
        values.append(nan if is_in_doubt else parse_numbers(table[name], mark or ".")[0])
    return np.array(values)


@settings(max_examples=200, deadline=None)
@given(
    rows=st.lists(st.tuples(*[st.sampled_from(SPELLINGS)] * 2), min_size=2, max_size=4),
    separator=st.sampled_from(";\t"),
    keep_text=st.booleans(),
)
def test_no_cell_is_one_number_alone_and_another_in_its_table(tmp_path_factory, rows, separator, keep_text):
    path = tmp_path_factory.getbasetemp() / "spellings.csv"
    alone, among_others = (first_row_as_numbers(path, some, separator, keep_text) for some in (rows[:1], rows))
    are_numbers = np.isfinite(alone) & np.isfinite(among_others)
    assert alone[are_numbers].tolist() == among_others[are_numbers].tolist()


def test_a_word_in_a_decimal_comma_column_spoils_only_its_row(inputs_of):
    assert inputs_of("z;mag_r\n0,02;15,125\n0,03;faint\n")["mag_r"] == [15.125, inf]


@pytest.mark.parametrize("block_bytes", [4, 1 << 20])
@pytest.mark.parametrize(
    ("cells", "kind", "values"),
    [
        ("1 2 ---", pa.int64(), [1, 2, None]),
        ("1 2 2.5", pa.float64(), [1, 2, 2.5]),
        ("+1 −2 NaN", pa.int64(), [1, -2, None]),
        ("12 13 007", pa.string(), ["12", "13", "007"]),
        ("1 2 0x1F", pa.string(), ["1", "2", "0x1F"]),
        ("1.5 2 faint", pa.string(), ["1.5", "2", "faint"]),
        ("1237648675603808635 NULL 3", pa.int64(), [1237648675603808635, None, 3]),
        ("1 2 14075000000000000001", pa.uint64(), [1, 2, 14075000000000000001]),
        ("-1 2 14075000000000000001", pa.string(), ["-1", "2", "14075000000000000001"]),
        ("1.5 2 1237648675603808635", pa.string(), ["1.5", "2", "1237648675603808635"]),
        ("True false TRUE", pa.bool_(), [True, False, True]),
        ('"1,2" 3 "4,5"', pa.string(), ["1,2", "3", "4,5"]),
    ],
)
def test_a_column_takes_the_narrowest_type_that_loses_nothing(saved, monkeypatch, block_bytes, cells, kind, values):
    monkeypatch.setattr(text_rows, "BLOCK_BYTES", block_bytes)
    with open_catalog(saved("z,x\n" + "".join(f"0.02,{cell}\n" for cell in cells.split()))) as source:
        column = source.read_all()["x"]
    assert (column.type, column.to_pylist()) == (kind, values)


# A header, its usual row, a rare row that decides how the file is read, and a row with no data.
TABLES = {
    "decimal commas": ("id\tcz\tmag_r", "{}\t6000\t15", "{}\t6,683\t15,25", "0\t-99\t-99"),
    "grouped thousands": ("id,cz,mag_r", '{},"6,683",15', "{},7000,15.25", "0,-99,-99"),
    "an unnamed column": ("id,z,,mag_r", "{},0.02,,15", "{},0.02,pair,15", "0,nan,,nan"),
    "a word among numbers": ("id;z;mag_r", "{};0,02;15", "{};0,02;faint", "0;---;---"),
    "a short row": ("id,z,mag_g,mag_r", "{},0.02,16,15", "{},0.02,15", "0,99,99,99"),
    "a long row": ("id z mag_r", "{} 0.02 15", "{} 0.02 15 1", "0 nan nan"),
    "omitted blanks": ("id,z,mag_r,r50", "{},0.02,15", "{},0.02,15,4.5", "0,-99,-99"),
    "aligned": (" id   name       z", "{:3}   M87     0.02", "{:3}   NGC 12  0.03", "  0   none     -99"),
    "a commented header": ("# id type z", "{} Sb 0.02", "{} Sb none", "0 null null"),
    "a title": ("Sample, 2024\nid,z,mag_r", "{},0.02,15", "{},,", "0,N/A,N/A"),
}


def rows_by_id(path, output):
    with open_catalog(path, output=output) as source:
        rows = {int(row["id"]): row for row in source.read_all().to_pylist()}
    return [rows[n] for n in range(1, 401)], source.schema.to_string()


@pytest.mark.parametrize("output", [None, "-"])
@pytest.mark.parametrize("kind", TABLES)
def test_shuffling_and_padding_change_nothing(saved, monkeypatch, kind, output):
    monkeypatch.setattr(text_rows, "BLOCK_BYTES", 4096)
    header, usual, rare, sentinels = TABLES[kind]
    rows = [(rare if n > 280 else usual).format(n) for n in range(1, 401)]
    separators = "".join(
        character for character in usual.replace("6,683", "").replace("0,02", "") if character in ",;\t"
    )
    orders = [rows[::-1], random.Random(0).sample(rows, len(rows))]
    orders += [[padding] * 10_000 + rows for padding in ("", separators, sentinels)]
    expected = rows_by_id(saved("\n".join([header, *rows])), output)
    for order in orders:
        assert rows_by_id(saved("\n".join([header, *order])), output) == expected
    assert rows_by_id(saved("\n".join([*[separators] * 21_000, header, *rows])), output) == expected


@pytest.mark.parametrize(
    ("text", "mag_r"),
    [
        ("z,mag_r,note\n0.02,15\n0.02,16\n0.02,17,a pair\n", [15, 16, 17]),
        ("z,mag_r,r50\n0.02,15\n0.02,16\n0.02,17\n0.02,18,4.5\n0.02\n", [15, 16, 17, 18, nan]),
        ("z,mag_r,,\n0.02,15\n0.02,16\n", [15, 16]),
        ("z,mag_g,mag_r,r50\n0.02,15,4.5\n0.02,16,4.5\n0.02,18,17,4.5\n", [nan, nan, 17]),
        ("name,z,mag_r,r50\nA,0.02,15,\nB,0.02,16,4.5\nNGC 1,2,0.02,17,\n", [15, 16, nan]),
    ],
)
def test_blanks_at_the_end_are_added_or_dropped_only_where_that_is_the_files_habit(inputs_of, text, mag_r):
    np.testing.assert_equal(inputs_of(text)["mag_r"], mag_r)
