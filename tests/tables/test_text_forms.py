"""The same simulated galaxies, saved in the ways that people save them."""

import gzip
from math import inf, nan

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hifrac.errors import HifracError
from hifrac.tables import text_rows
from hifrac.tables.arrow import field_metadata
from hifrac.tables.numbers import parse_numbers
from hifrac.tables.source import open_catalog
from tests.loading import load_columns

CLEAN = "name,redshift,mag_r,r50\nA1,0.021,15.125,4.5\nB2,0.035,16.25,2\nC3,0.012,14.5,10.75\n"
EXPECTED = {"redshift": [0.021, 0.035, 0.012], "mag_r": [15.125, 16.25, 14.5], "r50_arcsec": [4.5, 2, 10.75]}
HEADER, BODY = CLEAN.split("\n", 1)

FORMS = {
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "comma and space": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "decimal commas and tabs": CLEAN.replace(",", "\t").replace(".", ","),
    "decimal commas and spaces": CLEAN.replace(",", " ").replace(".", ","),
    "quoted decimal commas": "".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) + "\n" for line in CLEAN.split()
    ),
    "upper case": CLEAN.upper(),
    "spaces in names": "Name, Redshift ,Mag R,R50\n" + BODY,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN.replace("name,", "").replace("A1,", "").replace("B2,", "").replace("C3,", ""),
    "no final newline": CLEAN.strip(),
    "empty rows": "\n,,,\n" + CLEAN.replace("B2", "\n,,,\n   \nB2") + "\n\n",
    "title": "My sample, 2024\nExported,12\n\n" + CLEAN,
    "title as wide as the header": "Sample,of,nearby,galaxies\n" + CLEAN,
    "tabs as padding": CLEAN.replace(",", "\t").replace("name", "name\t").replace("B2", "B2\t"),
    "units after names and spaces": "name redshift mag_r (mag) r50 [arcsec]\n" + BODY.replace(",", " "),
    "padded title": "My sample,,,\n,,,\n" + CLEAN,
    "title above spaces": "A sample of galaxies\n" + CLEAN.replace(",", " "),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "SkyServer": "#Table1\n" + CLEAN,
    "comments": "# made by, me\n" + CLEAN.replace("B2", "# a remark\nB2"),
    "commented header": "# about\n#" + CLEAN,
    "commented header and spaces": "# about it\n# " + CLEAN.replace(",", " "),
    "units row": f"{HEADER}\n,,mag,arcsec\n{BODY}",
    "unfamiliar units row": f"{HEADER}\n-,-,asinh,-\n{BODY}",
    "trailing separators": f"{HEADER}\n" + BODY.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("C3", f"{HEADER}\nC3"),
    "row numbers from R": "redshift mag_r r50\n1 0.021 15.125 4.5\n2 0.035 16.25 2\n3 0.012 14.5 10.75\n",
    "markdown": "| name | redshift | mag_r | r50 |\n|---|---|----|---|\n"
    + "".join(f"| {line.replace(',', ' | ')} |\n" for line in BODY.split()),
    "aligned, with spaces in names": (
        "name       redshift   mag_r    r50  note\n"
        "NGC 4254      0.021  15.125    4.5\n"
        "UGC 12        0.035   16.25      2  a pair\n"
        "M 87          0.012    14.5  10.75\n"
    ),
    "VizieR": "#\n#Table\tone:\nname|redshift|mag_r|r50\n | |mag|arcsec\n--|-----|------|-----\n"
    + BODY.replace(",", "|")
    + "\n#Table\ttwo:\nx|y\n1|2\n",
    "line break in a cell": CLEAN.replace("B2", '"B\n2"'),
    "stray quote": CLEAN.replace("B2", 'B2 5"'),
    "backslash comments, and bars only between names": (
        "\\ Column 1 is the name\n|  #1|  #2|  #3|  #4|\n|Galaxy name|redshift|mag_r|r50|\n| | |mag|arcsec|\n"
        + BODY.replace(",", "   ")
    ),
    "line break in a name": CLEAN.replace("name", '"galaxy\nname"'),
    "comment with a stray quote": CLEAN.replace("B2", '# see,"this\nB2'),
    "one trailing separator": CLEAN.replace(",2\n", ",2,\n"),
    "repeated names that are no inputs": "x,redshift,x,mag_r,r50\n" + BODY.replace(",1", ",,1").replace(",,10", ",10"),
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_inputs(inputs_of, form):
    assert inputs_of(FORMS[form]) == EXPECTED


@pytest.mark.parametrize("form", FORMS)
def test_block_size_changes_nothing(inputs_of, monkeypatch, form):
    monkeypatch.setattr(text_rows, "BLOCK_BYTES", 7)
    assert inputs_of(FORMS[form]) == EXPECTED


def test_workbook_with_a_cover_a_title_and_an_offset_table(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("galaxies")
    for row in (["My sample"], [], [None, *HEADER.split(",")]):
        sheet.append(row)
    for line in BODY.split():
        name, *numbers = line.split(",")
        sheet.append([None, name, *map(float, numbers)])
    book.save(tmp_path / "book.xlsx")
    table, inputs, _ = load_columns(tmp_path / "book.xlsx")
    assert table.column_names == HEADER.split(",")
    assert {key: values.tolist() for key, values in inputs.items()} == EXPECTED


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


@pytest.mark.parametrize("separator", [",", " "])
def test_a_first_row_without_numbers_is_still_a_row(inputs_of, separator):
    found = inputs_of("id,z,mag_r\nA,nan,nan\nB,0.02,15\nC,0.03,16\n".replace(",", separator))
    np.testing.assert_equal(found["mag_r"], [nan, 15, 16])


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


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "it is empty"),
        ("# only a comment\n\n", "it is empty"),
        ("0.02,15\n0.03,16\n", "no header"),
        ("id ra cz\nA 00 07 15.8 4550\nB 00 07 17.1 7559\n", "no header that matches"),
        ("z,mag_r\n0,02,15,5\n0,03,16,5\n", "more cells than the header"),
        ("# 1- 6 F6.4 z Redshift\n# 8-12 F5.2 rmag Magnitude\n0.02 15.1 a b c\n0.03 15.2 a b c\n", "no header"),
        ("# measured by eye\n0.02 15.1 4.5\n0.03 15.2 2.5\n", "no header"),
        ("\\ catalogue release\n0.02 15.1 4.5\n0.03 15.2 2.5\n", "no header"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00ff\nsize 99\n", "Git LFS pointer"),
        ("z mag_r r50\nmag arcmin\n0.02 15 1\n0.03 16 2\n", "line 2 holds units"),
        ("x" * 1_000_001, "limit of 1,000,000 characters"),
        ("a,b\n" + "1,2\n" * 200 + "x" * 1_000_001 + "\n1,2\n", "limit of 1,000,000 characters"),
        (",".join(f"c{n}" for n in range(10_001)), "the limit is 10,000"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated or damaged gzip"),
        ("<!DOCTYPE html><html>", "a web page"),
        (b"PK\x03\x04 cut short", "damaged workbook"),
        (b"PAR1 cut short", "truncated or damaged"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_unreadable_files_name_the_cause(saved, content, cause):
    with pytest.raises(HifracError, match=f"Cannot read .*galaxies.csv: .*{cause}"):
        load_columns(saved(content))
