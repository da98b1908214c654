"""A place on the sky that the user names in an option."""

from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from hifrac.errors import HifracError
from hifrac.tables.numbers import parse_angles

# A SkyCoord, or an RA and a Dec that are each in degrees or sexagesimal. The command line takes it as two words.
Place = Annotated[Any, "RA DEC"]


def parse_place(given: Any, option: str) -> tuple[float, float]:
    """RA and Dec in degrees, from a SkyCoord, or from two angles that are each in degrees or sexagesimal."""
    parts: Any = (given.icrs.ra.deg, given.icrs.dec.deg) if hasattr(given, "icrs") else given
    parts = parts.replace(",", " ").split() if isinstance(parts, str) else parts if np.iterable(parts) else [parts]
    texts = [str(part.to_value("deg") if hasattr(part, "unit") else part) for part in parts]
    if len(texts) == 2:
        ra, dec = (parse_angles(pa.array([t]), ".", 1, scale)[0] for t, scale in zip(texts, (15, 1), strict=True))
        if 0 <= ra <= 360 and abs(dec) <= 90:
            return float(ra % 360), float(dec)
    raise HifracError(
        f"{option} takes an RA and a Dec, in degrees (187.706 12.391) or sexagesimal (12:30:49.4 +12:23:28); "
        f"{' '.join(texts)[:60]!r} is no position."
    )


def parse_places(given: Any, option: str) -> list[tuple[float, float]]:
    """One place, or a sequence of them."""
    is_one = (
        isinstance(given, str) or not np.iterable(given) or not any(hasattr(p, "icrs") or np.ndim(p) for p in given)
    )
    return [parse_place(one, option) for one in ([given] if is_one else given)]
