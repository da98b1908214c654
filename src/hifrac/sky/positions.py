"""Positions on the sky: their geometry, those that users type, and the ways in which a table's can be off.

Positions are J2000 degrees unless a name says otherwise. A table's may be in other units or another frame
(`MISREADINGS`), or may have been rounded (`Rounding`).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import pyarrow as pa

from hifrac.errors import HifracError
from hifrac.tables.numbers import DEGREES_PER_HOUR, parse_angles

RAD_PER_ARCSEC = np.pi / 180 / 3600

Position = tuple[np.ndarray, np.ndarray]
# A SkyCoord, or an RA and a Dec that are each in degrees or sexagesimal. The command line takes it as two words.
Place = Annotated[Any, "RA DEC"]


# Geometry


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Return the positions as unit vectors, shaped (n, 3), for which RA = 0 and the poles are ordinary places."""
    ra_rad, dec_rad = np.radians(ra), np.radians(dec)
    cos_dec = np.cos(dec_rad)
    return np.stack([cos_dec * np.cos(ra_rad), cos_dec * np.sin(ra_rad), np.sin(dec_rad)], axis=-1)


def chord(angle_arcsec: float | np.ndarray) -> np.ndarray:
    """Return the distance between two unit vectors that are this angle apart."""
    return 2 * np.sin(np.minimum(np.multiply(angle_arcsec, RAD_PER_ARCSEC), np.pi) / 2)


def angle_arcsec(chords: np.ndarray) -> np.ndarray:
    """Return the angle between two unit vectors that are this distance apart."""
    return 2 * np.arcsin(np.minimum(chords / 2, 1)) / RAD_PER_ARCSEC


def cosine_between(ra_deg: np.ndarray, dec_deg: np.ndarray, pole_ra_deg: float, pole_dec_deg: float) -> np.ndarray:
    """Return the cosine of the angle from each position to one fixed direction."""
    dec, pole_dec = np.radians(dec_deg), np.radians(pole_dec_deg)
    return np.sin(dec) * np.sin(pole_dec) + np.cos(dec) * np.cos(pole_dec) * np.cos(np.radians(ra_deg - pole_ra_deg))


# Places that the user names


def parse_place(place: Any, option: str) -> tuple[float, float]:
    """Return the RA and Dec of a `Place`. If it is no position, raise an error that names the `option`."""
    if hasattr(place, "icrs"):
        angles = [place.icrs.ra.deg, place.icrs.dec.deg]
    elif isinstance(place, str):
        angles = place.replace(",", " ").split()
    else:
        angles = list(place) if np.iterable(place) else [place]
    texts = [str(angle.to_value("deg") if hasattr(angle, "unit") else angle) for angle in angles]
    if len(texts) == 2:
        (ra,) = parse_angles(pa.array(texts[:1]), ".", decimal_scale=1, sexagesimal_scale=DEGREES_PER_HOUR)
        (dec,) = parse_angles(pa.array(texts[1:]), ".", decimal_scale=1, sexagesimal_scale=1)
        if 0 <= ra <= 360 and abs(dec) <= 90:
            return float(ra % 360), float(dec)
    raise HifracError(
        f"{option} takes an RA and a Dec, in degrees (187.706 12.391) or sexagesimal (12:30:49.4 +12:23:28); "
        f"{' '.join(texts)[:60]!r} is no position."
    )


def parse_places(places: Any, option: str) -> list[tuple[float, float]]:
    """Return the RA and Dec of one `Place`, or of each in a sequence of them."""
    is_sequence = np.iterable(places) and not isinstance(places, str)
    holds_places = is_sequence and any(hasattr(item, "icrs") or np.ndim(item) for item in places)
    return [parse_place(place, option) for place in (places if holds_places else [places])]


# Positions that are not J2000 degrees

# A misreading is still possible if this share of the rows are beyond its range, since a few may be bad.
MOST_BAD_SHARE = 0.05
# From FK4 at B1950 to FK5 at J2000, good to the 0.3″ of the elliptic terms of aberration.
B1950_TO_J2000 = np.array(
    [
        [0.9999256794956877, -0.0111814832204662, -0.0048590038153592],
        [0.0111814832391717, 0.9999374848933135, -0.0000271625947142],
        [0.0048590037723143, -0.0000271702937440, 0.9999881946023742],
    ]
)
GALACTIC_TO_J2000 = np.array(
    [
        [-0.0548755604162154, 0.4941094278755837, -0.8676661490190047],
        [-0.8734370902348850, -0.4448296299600112, -0.1980763734312015],
        [-0.4838350155487132, 0.7469822444972189, 0.4559837761750669],
    ]
)


@dataclass(frozen=True)
class Misreading:
    """One of the usual ways in which a table's positions are not J2000 degrees."""

    cause: str
    # The advice may hold `{ra}` and `{dec}`, the columns' names, and `{swap}`, the option that exchanges them.
    remedy: str
    # The largest |RA| and |Dec| that such a table can have.
    largest: tuple[float, float]
    # This takes the table's two columns to J2000 degrees.
    undo: Callable[[np.ndarray, np.ndarray], Position]

    def is_possible(self, ra: np.ndarray, dec: np.ndarray) -> bool:
        """Return whether nearly all these values lie in the range that this misreading allows."""
        is_beyond = ((abs(ra) > self.largest[0]) | (abs(dec) > self.largest[1]))[np.isfinite(ra + dec)]
        return bool(is_beyond.sum() <= MOST_BAD_SHARE * len(is_beyond))


def precessed_from_b1950(ra: np.ndarray, dec: np.ndarray) -> Position:
    return _rotated(B1950_TO_J2000, ra, dec)


def _rotated(rotation: np.ndarray, ra: np.ndarray, dec: np.ndarray) -> Position:
    x, y, z = rotation @ unit_vectors(ra, dec).T
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


RA_IN_HOURS = Misreading(
    cause="RA is in hours",
    remedy="Multiply {ra} by 15, or declare its unit, as in the column name '{ra} [hourangle]'",
    largest=(24, 90),
    undo=lambda ra, dec: (DEGREES_PER_HOUR * ra, dec),
)
MISREADINGS = (
    RA_IN_HOURS,
    Misreading(
        cause="they are in radians",
        remedy="Convert them to degrees, or declare their unit, as in the column names '{ra} [rad]' and '{dec} [rad]'",
        largest=(2 * np.pi, np.pi / 2),
        undo=lambda ra, dec: (np.degrees(ra), np.degrees(dec)),
    ),
    Misreading(
        cause="they are for B1950",
        remedy="Precess them to J2000, as astropy's SkyCoord(ra, dec, unit='deg', frame='fk4').icrs does",
        largest=(360, 90),
        undo=precessed_from_b1950,
    ),
    Misreading(
        cause="RA and Dec are swapped",
        remedy="Use {swap}",
        largest=(90, 360),
        undo=lambda ra, dec: (dec, ra),
    ),
    Misreading(
        cause="they are Galactic",
        remedy="Convert them to J2000, as astropy's SkyCoord(l, b, unit='deg', frame='galactic').icrs does",
        largest=(360, 90),
        undo=lambda ra, dec: _rotated(GALACTIC_TO_J2000, ra, dec),
    ),
)


# Positions and redshifts that have been rounded

# A long column is judged from a random draw of the first size, which is sorted and thinned to the second.
MOST_SORTED = 100_000
MOST_SAMPLED = 2000
# A step needs only this share of the values, since a table may join a rounded catalogue to a precise one.
LEAST_SHARE_ON_STEP = 0.3
# It also needs this share of the best step's count. Rounding to a finer step puts at most a fifth on a coarser one.
LEAST_SHARE_OF_BEST = 0.9
FEWEST_VALUES = 5
MANY_ROWS = 30


@dataclass(frozen=True)
class Rounding:
    """The steps to which people round a quantity. A value is on a step if it is within `tolerance` of a multiple."""

    steps: tuple[float, ...]  # ascending
    tolerance: float

    def sigma(self, values: np.ndarray) -> np.ndarray:
        """Return each value's error from rounding: step / √12 if it is on the column's coarsest step, and else 0."""
        drawn = values if len(values) <= MOST_SORTED else np.random.default_rng(0).choice(values, MOST_SORTED)
        ordered = np.sort(drawn[np.isfinite(drawn) & (drawn != 0)])
        sample = ordered[:: 1 + len(ordered) // MOST_SAMPLED]
        step = self._coarsest_step(sample)
        if not step or not self._is_convincing(sample[self.on_step(sample, step)], step):
            return np.zeros(len(values))
        return np.where(self.on_step(values, step), step / math.sqrt(12), 0)

    def on_step(self, values: np.ndarray, step: float) -> np.ndarray:
        with np.errstate(invalid="ignore"):  # A bad cell is infinite.
            return abs(values - step * np.round(values / step)) <= self.tolerance

    def _coarsest_step(self, sample: np.ndarray) -> float:
        """Return the coarsest step that enough values are on, beyond those that are on it by chance; or 0."""
        share_by_chance = 2 * self.tolerance / np.array(self.steps)
        counts = np.array([self.on_step(sample, step).sum() for step in self.steps])
        counts = (counts - share_by_chance * len(sample)) / (1 - share_by_chance)
        enough = max(LEAST_SHARE_ON_STEP * len(sample), LEAST_SHARE_OF_BEST * counts.max())
        return max((step for step, count in zip(self.steps, counts, strict=True) if count >= enough), default=0)

    def _is_convincing(self, rounded: np.ndarray, step: float) -> bool:
        """Return whether there are several distinct values or many rows. The coarsest step, often typed, needs both."""
        n_values = len(np.unique(rounded))
        has_many_rows = len(rounded) >= MANY_ROWS
        if step == self.steps[-1]:
            return has_many_rows and n_values >= FEWEST_VALUES
        return n_values >= (2 if has_many_rows else FEWEST_VALUES)


# The steps are in degrees: decimals of a degree or an hour, and 1ˢ, 0.1ᵐ, 1ᵐ, 0.1′ and 1′. The tolerance allows for
# values that have since been saved with four decimals, or in single precision.
RA_ROUNDING = Rounding((0.001, 1 / 240, 0.01, 0.015, 1 / 60, 0.025, 0.1, 0.15, 0.25, 1.0), tolerance=6e-5)
DEC_ROUNDING = Rounding((0.001, 1 / 600, 0.01, 1 / 60, 0.1, 1.0), tolerance=6e-5)


def looks_rounded(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Return whether each position, on its own, is as round as 0.01° or 1′ would leave it."""

    def is_on_coarse_step(values: np.ndarray, rounding: Rounding) -> np.ndarray:
        return np.any([rounding.on_step(values, step) for step in rounding.steps if step >= 0.01], axis=0)

    return is_on_coarse_step(ra, RA_ROUNDING) & is_on_coarse_step(dec, DEC_ROUNDING)
