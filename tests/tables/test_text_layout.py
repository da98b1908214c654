"""The same simulated galaxies, saved in the ways that people save them."""

import gzip
from math import nan

import numpy as np
import openpyxl
import pytest

from hifrac.tables import text_rows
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


@pytest.mark.parametrize("separator", [",", " "])
def test_a_first_row_without_numbers_is_still_a_row(inputs_of, separator):
    found = inputs_of("id,z,mag_r\nA,nan,nan\nB,0.02,15\nC,0.03,16\n".replace(",", separator))
    np.testing.assert_equal(found["mag_r"], [nan, 15, 16])
