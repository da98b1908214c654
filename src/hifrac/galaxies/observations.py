"""A table's magnitudes and colours, cleared of Galactic extinction and of those that cannot be right."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from hifrac.galaxies.bands import BANDS, EBV_SCATTER, INPUT_COLOURS, LUMINOSITY_BANDS, NEAREST_TO_R, TYPICAL_EBV
from hifrac.galaxies.filters import SYSTEMS
from hifrac.galaxies.inputs import CheckedInputs, Measured, combined, first_known, given, or_else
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


_INPUTS = {
    **{f"{kind}_{band}": Observable(kind, band) for kind in MAGNITUDE_KINDS[:2] for band in LUMINOSITY_BANDS},
    **{f"mag_{band}": Observable("mag", band) for band in NEAREST_TO_R},
    **{name: Observable("colour", colour.blue, colour.red) for name, colour in INPUT_COLOURS.items()},
}


@dataclass(frozen=True)
class Observations:
    """What some row has, with the bands of each kind nearest to r first. Only a reddening not given has an error."""

    measured: dict[Observable, Measured]
    ebv: Measured = field(default_factory=Measured)

    @property
    def is_obscured(self) -> np.ndarray:
        return or_else(self.ebv.error, 0) > MAP_RELATIVE_ERROR * OBSCURED_EBV


def _reddening(inputs: CheckedInputs, system: np.ndarray, zeros_count: bool = True) -> Measured:
    """E(B−V) as given, or from any band's extinction, or from the position."""
    stated = inputs("ebv")
    for band in NEAREST_TO_R:
        if (extinction := inputs(f"ext_{band}")) is not None and (stated is None or np.isnan(stated).any()):
            extinction = extinction if zeros_count else np.where(extinction > 0, extinction, np.nan)
            stated = first_known(stated, extinction / _PER_EBV[band][system])
    if stated is not None and not np.isnan(stated).any():
        return Measured(stated)
    ra, dec = inputs("ra"), inputs("dec")
    mapped = inputs.filled(None if ra is None or dec is None else ebv_at(ra, dec))
    error = or_else(MAP_RELATIVE_ERROR * mapped, EBV_SCATTER)
    ebv = or_else(first_known(stated, mapped), TYPICAL_EBV)
    return Measured(ebv, error if stated is None else np.where(np.isnan(stated), error, 0))


def _sound(inputs: CheckedInputs, magnitudes: dict[Observable, Measured]) -> dict[Observable, Measured]:
    """Without those that give an impossible colour, or are far noisier than the rest of their row."""
    values = {seen: inputs.filled(measured.value) for seen, measured in magnitudes.items()}
    errors = {seen: measured.error for seen, measured in magnitudes.items() if measured.error is not None}
    if noisy := [seen for seen, error in errors.items() if (error > NOISY_MAG[seen.band]).any()]:
        least = reduce(np.fmin, (or_else(errors.get(seen), 0) + 0 * value for seen, value in values.items()))
        for seen in noisy:
            largest = np.fmax(NOISY_MAG[seen.band], NOISY_RATIO * least)
            values[seen] = np.where(errors[seen] > largest, np.nan, values[seen])
    (nearest, in_r), *others = values.items()
    in_r = in_r - BANDS[nearest.band].typical_minus_r
    for seen, value in others:
        band = BANDS[seen.band]
        colour = value - in_r
        if (checked := inputs.within(band.possible_minus_r, colour)) is not colour:
            values[seen] = np.where(np.isnan(checked) & np.isfinite(colour), np.nan, value)
        if np.isnan(in_r).any():
            in_r = or_else(in_r, values[seen] - band.typical_minus_r)
    return {seen: Measured(value, errors.get(seen)) for seen, value in values.items()}


def _unless_repeated(colour: Observable, measured: dict[Observable, Measured]) -> Measured:
    """A colour that is just the difference of two magnitudes shares their frame and their need of dereddening."""
    value = measured[colour].value
    for kind in ("mag", "absmag"):
        blue, red = (measured.get(Observable(kind, band), Measured()).value for band in (colour.band, colour.minus))
        if value is not None and blue is not None and red is not None:
            value = np.where(abs(blue - red - value) < ROUNDING_MAG, np.nan, value)
    return Measured(value, measured[colour].error)


def observations(inputs: CheckedInputs, system: np.ndarray) -> Observations:
    """`system` is each row's place in SYSTEMS, or one for all."""
    measured = {seen: given(inputs, name) for name, seen in _INPUTS.items() if inputs(name) is not None}
    measured |= {seen: _unless_repeated(seen, measured) for seen in measured if seen.kind == "colour"}
    if not (apparent := [seen for seen in measured if seen.kind in ("mag", "total_mag")]):
        return Observations(measured)
    reddening = _reddening(inputs, system)
    for seen in apparent:
        magnitude, extinction = measured[seen], given(inputs, f"ext_{seen.band}")
        if (removed := extinction.value) is None or np.isnan(removed).any():
            # That one survey's bands come corrected says nothing of those joined to them.
            ebv = reddening if seen.band in _ONE_SURVEYS_BANDS else _reddening(inputs, system, zeros_count=False)
            removed = or_else(removed, _PER_EBV[seen.band][system] * ebv.value)
        measured[seen] = Measured(magnitude.value - removed, combined(magnitude.error, extinction.error))
    if magnitudes := {seen: measured[seen] for seen in apparent if seen.kind == "mag"}:
        measured |= _sound(inputs, magnitudes)
    return Observations(measured, reddening)
