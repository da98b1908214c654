"""One bad row refuses no file, in any format: it keeps its text, and gives no numbers."""

import csv
import io

import numpy as np
import pytest
from astropy.table import Table

from hifrac.tables import text_rows
from tests.loading import load_columns
from tests.tables.samples import MRT

GOOD = [["11", "0.02", "15.5", "9.25"], ["13", "0.04", "17.5", "9.75"]]
HEADER = ["id", "redshift", "mag_r", "log_mstar"]
IPAC = "|id |redshift|mag_r |log_mstar|\n|int|double  |double|double   |\n"
SEXTRACTOR = "".join(f"#   {n} {name}\n" for n, name in enumerate(HEADER, 1))


def written(kind):
    file = io.BytesIO() if kind == "votable" else io.StringIO()
    Table(rows=[(int(row[0]), *map(float, row[1:])) for row in GOOD], names=HEADER).write(file, format=kind)
    return file.getvalue().decode() if kind == "votable" else file.getvalue()


def around(bad, separator=" ", header=None):
    first, last = (separator.join(row) for row in GOOD)
    return (separator.join(HEADER) + "\n" if header is None else header) + f"{first}\n{bad}\n{last}\n"


def in_ipac(bad):
    return f"{IPAC} 11  0.02     15.5   9.25\n{bad}\n 13  0.04     17.5   9.75\n"


def in_ecsv(bad):
    return written("ascii.ecsv").replace("\n13 ", f"\n{bad}\n13 ")


def in_votable(bad):
    return written("votable").replace("</TR>", f"</TR>{bad}", 1)


FORMS = {
    "csv, short": (lambda bad: around(bad, ","), "12,16.5,9.5"),
    "csv, long": (lambda bad: around(bad, ","), "12,0.03,16,5,9.5"),
    "csv, unclosed quote": (lambda bad: around(bad, ","), '12,0.03,"16.5,9.5'),
    "csv, unclosed in the last cell": (lambda bad: around(bad, ","), '12,0.03,16.5,"9.5'),
    "csv, an inch mark and an unclosed quote": (lambda bad: around(bad, ","), '12,0.03",16.5,"9.5'),
    "csv, closed by a later row": (lambda bad: around(bad, ",").replace("17.5", '"17.5"'), '12,0.03,"16.5,9.5'),
    "csv, trailing separators": (
        lambda bad: around(bad, ",").replace("75\n", "75,\n").replace("25\n", "25,\n"),
        "12,16.5,9.5,",
    ),
    "tsv, short": (lambda bad: around(bad, "\t"), "12\t16.5\t9.5"),
    "spaces, short": (around, "12 16.5 9.5"),
    "spaces, unclosed quote": (around, '12 0.03 "16.5 9.5'),
    "aligned, cut off": (
        lambda bad: around(bad, "     ", "id   redshift   mag_r    log_mstar\n"),
        "12     0.03     16",
    ),
    "mrt, overrun": (lambda bad: around(bad, header=MRT), "12 0.03 16.5 10.50"),
    "mrt, shifted": (lambda bad: around(bad, header=MRT), "12  0.03 16.5 9.50"),
    "mrt, unparsable": (lambda bad: around(bad, header=MRT), "12 0.03 1x.5 9.50"),
    "mrt, cut off": (lambda bad: around(bad, header=MRT), "12 0.03 16.5 9."),
    "ipac, unparsable": (in_ipac, " 12  0.03     dim    9.5"),
    "ipac, under a bar": (in_ipac, " 12  0.03    16.5    9.5"),
    "ipac, short": (in_ipac, " 12  0.03     16.5"),
    "sextractor, short": (lambda bad: around(bad, header=SEXTRACTOR), "12 16.5 9.5"),
    "ecsv, short": (in_ecsv, "12 16.5 9.5"),
    "ecsv, unparsable": (in_ecsv, "12 0.03 dim 9.5"),
    "ecsv, unclosed quote": (in_ecsv, '12 0.03 16.5 "9.5'),
    "votable, short": (in_votable, "<TR><TD>12</TD><TD>16.5</TD><TD>9.5</TD></TR>"),
    "votable, long": (in_votable, "<TR><TD>12</TD><TD>0.03</TD><TD>16</TD><TD>5</TD><TD>9.5</TD></TR>"),
    "votable, not XML": (in_votable, "<TR><TD>12</TD><TD>0.03</TD><TD><16</TD><TD>9.5</TD></TR>"),
}


@pytest.mark.parametrize("block_bytes", [9, 1 << 20])
@pytest.mark.parametrize("form", FORMS)
def test_a_bad_row_keeps_its_place_its_text_and_its_identifier(saved, monkeypatch, form, block_bytes):
    monkeypatch.setattr(text_rows, "BLOCK_BYTES", block_bytes)
    make, bad = FORMS[form]
    table, inputs, _ = load_columns(saved(make(bad)))
    assert table.drop_columns("unread_text").to_pydict() == {
        "id": [11, 12, 13],
        "redshift": [0.02, None, 0.04],
        "mag_r": [15.5, None, 17.5],
        "log_mstar": [9.25, None, 9.75],
    }
    above, text, below = table["unread_text"].to_pylist()
    assert (above, text.split(), below) == (None, bad.split(), None)
    np.testing.assert_equal(load_columns(saved(make(bad)), output="-")[1], inputs)


@pytest.mark.parametrize("last_line", ["10.5,0.03", "10", "(2 rows)"])
def test_a_short_row_gets_no_result_and_a_flag(cli, saved, last_line):
    done = cli("predict", saved(f"log_mstar,z,mag_r\n9.5,0.02,15\n9.6,0.02,15\n{last_line}"), "-o", "-")
    *_, whole, short = csv.DictReader(io.StringIO(done.out))
    assert whole["log_mhi_p50"]
    assert (short["log_mhi_p50"], short["unread_text"]) == ("", last_line)
    assert short["hifrac_flags"]
