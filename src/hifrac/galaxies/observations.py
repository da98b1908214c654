"""A table's magnitudes and colours, cleared of Galactic extinction and of those that cannot be right."""

from dataclasses import dataclass
from functools import reduce
from typing import Any, Literal, NamedTuple

import numpy as np

from hifrac.galaxies.bands import BANDS, EBV_SCATTER, INPUT_COLOURS, NEAREST_TO_R, TYPICAL_EBV
from hifrac.galaxies.filters import SYSTEMS
from hifrac.galaxies.measurements import (
    UNMEASURED,
    Measured,
    Measurements,
    first_known,
    in_quadrature,
    or_else,
    without_impossible,
)
from hifrac.sky.dust import ebv_at

Kind = Literal["absmag", "total_mag", "mag", "colour"]
# Kinds of magnitude need not share an aperture, so no colour is taken across two. The first gives the luminosity.
MAGNITUDE_KINDS: tuple[Kind, ...] = ("absmag", "total_mag", "mag")
# Schlegel et al.'s own error, which also covers the coarseness of the map.
MAP_RELATIVE_ERROR = 0.16
OBSCURED_EBV = 0.3
ROUNDING_MAG = 0.011
# A magnitude with an error above both this and this multiple of its row's least would only blur the others.
NOISY_MAG, NOISY_RATIO = dict.fromkeys(BANDS, 0.5) | {"fuv": 1.5, "nuv": 1.5, "u": 0.8}, 3
_ONE_SURVEYS_BANDS = frozenset("ugrizy")
_PER_EBV = {band: np.array([own[band].extinction_per_ebv for own in SYSTEMS.values()], np.float32) for band in BANDS}


class Observable(NamedTuple):
    kind: Kind
    band: str
    minus: str = ""  # a colour's red band


@dataclass(frozen=True)
class Observations:
    """What some row has, with the bands of each kind nearest to r first. Only a reddening not given has an error."""

    measured: dict[Observable, Measured]
    ebv: Measured = UNMEASURED
    has_bad_value: Any = np.False_  # where a magnitude was dropped for giving an impossible colour

    @property
    def is_obscured(self) -> np.ndarray:
        return or_else(self.ebv.error, 0) > MAP_RELATIVE_ERROR * OBSCURED_EBV


def _reddening(measurements: Measurements, system: np.ndarray, zeros_count: bool = True) -> Measured:
    """E(B−V) as given, or from any band's extinction, or from the position."""
    stated = measurements.ebv.value
    for band in NEAREST_TO_R:
        extinction = measurements.extinctions.get(band, UNMEASURED).value
        if extinction is not None and (stated is None or np.isnan(stated).any()):
            extinction = extinction if zeros_count else np.where(extinction > 0, extinction, np.nan)
            stated = first_known(stated, extinction / _PER_EBV[band][system])
    if stated is not None and not np.isnan(stated).any():
        return Measured(stated)
    ra, dec = measurements.ra_deg.value, measurements.dec_deg.value
    mapped = measurements.filled(None if ra is None or dec is None else ebv_at(ra, dec))
    error = or_else(MAP_RELATIVE_ERROR * mapped, EBV_SCATTER)
    ebv = or_else(first_known(stated, mapped), TYPICAL_EBV)
    return Measured(ebv, error if stated is None else np.where(np.isnan(stated), error, 0))


def _sound(
    measurements: Measurements, magnitudes: dict[Observable, Measured]
) -> tuple[dict[Observable, Measured], Any]:
    """Drop the magnitudes that give an impossible colour, or are far noisier than the rest of their row.

    Return those that remain, and a mask of the rows that had an impossible colour.
    """
    values = {seen: measurements.filled(measured.value) for seen, measured in magnitudes.items()}
    errors = {seen: measured.error for seen, measured in magnitudes.items() if measured.error is not None}
    if noisy := [seen for seen, error in errors.items() if (error > NOISY_MAG[seen.band]).any()]:
        least = reduce(np.fmin, (or_else(errors.get(seen), 0) + 0 * value for seen, value in values.items()))
        for seen in noisy:
            largest = np.fmax(NOISY_MAG[seen.band], NOISY_RATIO * least)
            values[seen] = np.where(errors[seen] > largest, np.nan, values[seen])
    (nearest, in_r), *others = values.items()
    in_r = in_r - BANDS[nearest.band].typical_minus_r
    has_bad_value = np.False_
    for seen, value in others:
        band = BANDS[seen.band]
        colour = value - in_r
        _, is_impossible = without_impossible(colour, band.possible_minus_r)
        if is_impossible.any():
            values[seen] = np.where(is_impossible, np.nan, value)
            has_bad_value = has_bad_value | is_impossible
        if np.isnan(in_r).any():
            in_r = or_else(in_r, values[seen] - band.typical_minus_r)
    return {seen: Measured(value, errors.get(seen)) for seen, value in values.items()}, has_bad_value


def _unless_repeated(colour: Observable, measured: dict[Observable, Measured]) -> Measured:
    """A colour that is just the difference of two magnitudes shares their frame and their need of dereddening."""
    value = measured[colour].value
    for kind in ("mag", "absmag"):
        blue, red = (measured.get(Observable(kind, band), Measured()).value for band in (colour.band, colour.minus))
        if value is not None and blue is not None and red is not None:
            value = np.where(abs(blue - red - value) < ROUNDING_MAG, np.nan, value)
    return Measured(value, measured[colour].error)


def _stated_photometry(measurements: Measurements) -> dict[Observable, Measured]:
    """Return the catalogue's magnitudes, with the bands of each kind nearest to r first, and then its colours."""
    by_kind = measurements.absolute_magnitudes, measurements.total_magnitudes, measurements.magnitudes
    stated = {
        Observable(kind, band): by_band[band]
        for kind, by_band in zip(MAGNITUDE_KINDS, by_kind, strict=True)
        for band in NEAREST_TO_R
        if band in by_band
    }
    for name, colour in INPUT_COLOURS.items():
        if name in measurements.colours:
            stated[Observable("colour", colour.blue, colour.red)] = measurements.colours[name]
    return stated


def observations(measurements: Measurements) -> Observations:
    """Return the magnitudes and colours that can be used, corrected for the Milky Way's dust."""
    system = measurements.system_indices()
    measured = _stated_photometry(measurements)
    measured |= {seen: _unless_repeated(seen, measured) for seen in measured if seen.kind == "colour"}
    if not (apparent := [seen for seen in measured if seen.kind in ("mag", "total_mag")]):
        return Observations(measured)
    reddening = _reddening(measurements, system)
    for seen in apparent:
        magnitude, extinction = measured[seen], measurements.extinctions.get(seen.band, UNMEASURED)
        if (removed := extinction.value) is None or np.isnan(removed).any():
            # That one survey's bands come corrected says nothing of those joined to them.
            ebv = reddening if seen.band in _ONE_SURVEYS_BANDS else _reddening(measurements, system, zeros_count=False)
            removed = or_else(removed, _PER_EBV[seen.band][system] * ebv.value)
        measured[seen] = Measured(magnitude.value - removed, in_quadrature(magnitude.error, extinction.error))
    magnitudes = {seen: measured[seen] for seen in apparent if seen.kind == "mag"}
    if not magnitudes:
        return Observations(measured, reddening)
    sound, has_bad_value = _sound(measurements, magnitudes)
    return Observations(measured | sound, reddening, has_bad_value)
