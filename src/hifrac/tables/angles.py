"""Positions in decimal degrees or sexagesimal text."""

import numpy as np
import pyarrow.compute as pc

from hifrac.tables.arrays import Column, contiguous, is_text, to_numpy
from hifrac.tables.numbers import matches, parse_numbers, trimmed

SEXAGESIMAL = (
    r"^(?P<sign>[+\-−–]?) ?(?P<whole>\d{1,3})\s*[hHdD°ʰ: ]\s*(?P<minutes>\d{1,2}(?:[.,]\d*)?)"
    r"""(?:\s*[mM'′’ᵐ: ]\s*(?P<seconds>\d{1,2}(?:[.,]\d*)?)?\s*(?:[sS"″”ˢ]|'')?)?$"""
)


def parse_angles(column: Column, mark: str, decimal_scale: float, sexagesimal_scale: float) -> np.ndarray:
    """Degrees. Each scale is the degrees in one unit of that spelling: 15 where it counts hours."""
    degrees = parse_numbers(column, mark) * decimal_scale
    if not is_text(column.type) or not np.isinf(degrees).any():
        return degrees
    cells = trimmed(contiguous(column))
    found = pc.extract_regex(cells, SEXAGESIMAL)
    whole, minutes, seconds = (
        np.nan_to_num(parse_numbers(pc.replace_substring(found.field(part), ",", ".")))
        for part in ("whole", "minutes", "seconds")
    )
    # The sign is read from the text, since −00 is zero as a number.
    sign = np.where(matches(cells, r"^[\-−–]"), -1, 1)
    scale = np.where(matches(cells, "[hHʰ]"), 15, np.where(matches(cells, "[dD°]"), 1, sexagesimal_scale))
    valid = to_numpy(found.is_valid()) & (minutes <= 60) & (seconds <= 60)
    return np.where(valid, sign * scale * (whole + minutes / 60 + seconds / 3600), degrees)


def cosine_between(ra_deg: np.ndarray, dec_deg: np.ndarray, pole_ra_deg: float, pole_dec_deg: float) -> np.ndarray:
    """Of the angle from each position to one fixed direction."""
    dec, pole_dec = np.radians(dec_deg), np.radians(pole_dec_deg)
    return np.sin(dec) * np.sin(pole_dec) + np.cos(dec) * np.cos(pole_dec) * np.cos(np.radians(ra_deg - pole_ra_deg))
