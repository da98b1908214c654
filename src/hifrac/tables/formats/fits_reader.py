"""Read a FITS table a slab of rows at a time; a memory map would count the whole file as memory."""

import io
from collections.abc import Iterator

import pyarrow as pa
from astropy.io import fits
from astropy.table import Table

from hifrac.errors import HifracError
from hifrac.progress import notes
from hifrac.tables.append import described, field_text
from hifrac.tables.formats.astropy_files import through_astropy
from hifrac.tables.formats.astropy_tables import to_arrow
from hifrac.tables.formats.stream import Opener, Stream, check_names, rows_per_batch

BLOCK_BYTES = 2880
_TRUNCATED = "it is a truncated FITS file. Copy or download it again."


def _first_table(opener: Opener) -> tuple[fits.Header, int]:
    """Its header, and the byte at which its rows start."""
    with opener() as file, through_astropy():
        try:
            hdus = fits.open(file, memmap=False)
            tables = [hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
        except OSError as error:
            raise HifracError(_TRUNCATED) from error
        if not tables:
            raise HifracError("it is a FITS file with no table in it: an image, or a truncated file.")
        if len(tables) > 1:
            notes.info("The file holds several tables; only the first was read.")
        header = tables[0].header.copy()
        for n in range(1, header["TFIELDS"] + 1):
            # The standard's TNULL is the stored value, and astropy looks for it after adding TZERO.
            if header.get(f"TZERO{n}", 0) > 0 and isinstance(null := header.get(f"TNULL{n}"), int) and null < 0:
                header[f"TNULL{n}"] += int(header[f"TZERO{n}"])
        return header, tables[0].fileinfo()["datLoc"]


def _decode(header: fits.Header, n_rows: int, data: bytes) -> pa.Table:
    if len(data) < n_rows * header["NAXIS1"] + header["PCOUNT"]:
        raise HifracError(_TRUNCATED)
    header["NAXIS2"] = n_rows
    with through_astropy():
        parts = [fits.PrimaryHDU().header.tostring().encode(), header.tostring().encode(), data]
        file = io.BytesIO(b"".join([*parts, bytes(-len(data) % BLOCK_BYTES)]))
        rows = Table.read(file, format="fits", hdu=1, unit_parse_strict="silent")
        rows.meta = {key: value for key, value in rows.meta.items() if not key.startswith("TCOMM")}
        table = to_arrow(rows)
    numbers = {header.get(f"TTYPE{n}"): n for n in range(1, header["TFIELDS"] + 1)}
    fields = [
        field
        if field.name not in numbers
        else described(
            field.name,
            field.type,
            str(header.get(f"TCOMM{numbers[field.name]}", "")) or field_text(field, "description"),
            str(header.get(f"TUNIT{numbers[field.name]}", "")),
        )
        for field in table.schema
    ]
    return pa.Table.from_arrays(table.columns, schema=pa.schema(fields, metadata=table.schema.metadata))


def read_fits(opener: Opener) -> Stream:
    header, start = _first_table(opener)
    check_names([header.get(f"TTYPE{n}", str(n)) for n in range(1, header["TFIELDS"] + 1)])
    n_rows, row_bytes = header["NAXIS2"], header["NAXIS1"]
    # Variable-length cells live in a heap after the last row, so such a table is read whole.
    step = max(n_rows, 1) if header["PCOUNT"] else rows_per_batch(row_bytes)

    def slabs() -> Iterator[pa.Table]:
        with opener() as file:
            file.seek(start)
            for first in range(0, max(n_rows, 1), step):
                count = min(step, n_rows - first)
                yield _decode(header, count, file.read(count * row_bytes + header["PCOUNT"]))

    head = next(slabs())
    if n_rows <= step:
        return Stream.of(head)
    return Stream(head.schema, n_rows, lambda: (batch for slab in slabs() for batch in slab.to_batches()))
