"""Formats that go through astropy: ECSV, VOTable, MRT, CDS, IPAC and SExtractor."""

import io
import json
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
from astropy.io import ascii, votable
from astropy.table import Table
from astropy.utils.exceptions import AstropyWarning

from hifrac.errors import HifracError
from hifrac.progress import notes
from hifrac.tables.formats.astropy_tables import to_arrow, to_astropy
from hifrac.tables.formats.stream import Opener, Stream
from hifrac.tables.formats.text_layout import WHITESPACE
from hifrac.tables.formats.text_writer import text_lines

_JOURNAL_BLANKS = [("", "0"), *(("-" * length, "0") for length in range(1, 8)), ("...", "0")]


@contextmanager
def through_astropy() -> Iterator[None]:
    """Silence remarks on nonstandard units and keywords, and report a file that cannot be parsed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", AstropyWarning)
        try:
            yield
        except (HifracError, UnicodeError):
            raise
        except (ValueError, KeyError, IndexError, TypeError) as error:
            raise HifracError(f"it is damaged or incomplete ({str(error)[:300]}).") from error


def read_ascii(opener: Opener, style: str, path: Path, readme: Path | None = None) -> Stream:
    with opener() as file:
        lines = file.read().decode("utf-8-sig").splitlines()
    with through_astropy():
        if style in ("cds", "mrt"):
            reader = ascii.get_reader(
                ascii.Cds, fill_values=_JOURNAL_BLANKS, fill_exclude_names=["DE-"], readme=readme and str(readme)
            )
            reader.data.table_name = path.name.removesuffix(".gz")
            table = reader.read(lines)
        else:
            table = ascii.read(lines, format=style, guess=False)
    return Stream.of(to_arrow(table))


def read_votable(opener: Opener) -> Stream:
    with opener() as file, through_astropy():
        tables = list(votable.parse(io.BytesIO(file.read()), verify="ignore").iter_tables())
        if not tables:
            raise HifracError("it is a VOTable with no table in it.")
        if len(tables) > 1:
            notes.info("The file holds several tables; only the first was read.")
        return Stream.of(to_arrow(tables[0].to_table(use_names_over_ids=True)))


def _gathered(schema: pa.Schema, batches: Iterable[pa.RecordBatch], provenance: Mapping[str, str]) -> Table:
    table = to_astropy(pa.Table.from_batches(batches, schema))
    table.meta.update(provenance)
    return table


def write_ecsv(
    file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], provenance: Mapping[str, str]
) -> None:
    """astropy writes the header, and the rows stream out below it."""
    header = io.StringIO()
    _gathered(schema, [], provenance).write(header, format="ascii.ecsv")
    file.write(header.getvalue().encode())
    for batch in batches:
        file.write(text_lines(batch.columns, WHITESPACE, for_spreadsheets=False))


def write_votable(
    file: IO[bytes], schema: pa.Schema, batches: Iterable[pa.RecordBatch], provenance: Mapping[str, str]
) -> None:
    table = _gathered(schema, batches, provenance)
    for column in list(table.itercols()):
        # VOTable lacks most unsigned integers, half precision, vectors of text and logarithmic units.
        if column.dtype.name == "float16":
            table[column.name] = column.astype("float32")
        if column.dtype.kind == "U" and column.ndim > 1:
            table[column.name] = [json.dumps(cell) for cell in column.tolist()]
        if column.dtype.kind in "iu" and column.dtype.name not in ("uint8", "int16", "int32", "int64"):
            fits = not (column >= 2**63).any() if column.dtype.name == "uint64" else True
            table[column.name] = column.astype("int64" if fits else "U20")
        if hasattr(column.unit, "physical_unit"):
            table[column.name].description = f"{column.description or ''} [{column.unit}]".strip()
            table[column.name].unit = None
    with through_astropy():
        document = votable.from_table(table)
        for key, value in table.meta.items():
            document.infos.append(votable.tree.Info(name=key, value=str(value)))
        document.to_xml(file)
