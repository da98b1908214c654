"""Small tables and helpers that several of these test files share."""

import pyarrow as pa
from astropy.table import Table

from hifrac.tables.arrow import described_field
from hifrac.tables.new_columns import OutputColumn, OutputColumns
from hifrac.tables.source import open_catalog

IDS = [1237600000000000001, None, 1237600000000000003]
GALAXIES = Table({"z": [0.02, 0.03], "mag_r": [15.5, 16.5]})
RULE = "-" * 60
MRT = f"""Byte-by-byte Description of file: t.mrt
{RULE}
   Bytes Format Units   Label     Explanations
{RULE}
   1-  2 I2     ---     id        Number
   4-  7 F4.2   ---     redshift  Redshift
   9- 12 F4.1   mag     mag_r     Magnitude
  14- 17 F4.2   ---     log_mstar Mass
{RULE}
"""

NEW = pa.table(
    [[9.5, None], pa.array(["", "no_input"]).dictionary_encode()],
    schema=pa.schema(
        [
            described_field("log_mhi_p50", pa.float32(), "Median"),
            described_field("hifrac_flags", pa.dictionary(pa.int32(), pa.string()), "Flags"),
        ]
    ),
)


OURS = OutputColumns("hifrac_flags", [OutputColumn(name, "", None) for name in NEW.column_names])


def read_arrow(path):
    with open_catalog(path) as source:
        return source.read_all()


def saved_as(tmp_path, extension, table=GALAXIES):
    path = tmp_path / f"in.{extension}"
    table.write(path, format={"vot": "votable", "tbl": "ipac", "mrt": "mrt"}.get(extension))
    return path
