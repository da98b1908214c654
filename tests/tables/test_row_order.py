"""Neither the order of the rows nor empty ones above them change how a text table is parsed."""

import random

import pytest

from hifrac.tables import text_rows
from hifrac.tables.source import open_catalog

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
