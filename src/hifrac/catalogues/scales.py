"""Put magnitudes on their filters' customary scales, AB or Vega, and stop where a guess is plainly wrong."""

import math
import shlex
from collections.abc import Collection, Mapping

from hifrac.catalogues.band_names import band_name
from hifrac.catalogues.conversions import InputTerms, is_flux
from hifrac.catalogues.header import Header
from hifrac.catalogues.quantities import BANDS_OF
from hifrac.catalogues.terms import Term
from hifrac.errors import HifracError
from hifrac.galaxies.bands import BANDS, Filter
from hifrac.tables import units

# Bands that a table has on one scale. The first of each tell AB from Vega, by their colour against an optical band.
_FAMILIES = (("k", "h", "j"), ("w1", "w2"))
_TELLING = ("k", "h", "w1", "w2")
# How far towards AB that colour must lie in most rows. It varies the more between galaxies, the bluer the band.
_WAY_TO_AB = {"r": 0.75, "i": 0.75, "z": 0.75, "v": 0.9, "g": 0.9, "b": 1.0, "k": 0.6}
_WIDEST_WAY_MAG = 1.9  # Dwarfs are no bluer than this, however far off AB is.
_MOST = 0.75


def _declared(header: Header, term: Term) -> str | None:
    name = term.columns()[0]
    named = band_name(name)
    return "AB" if is_flux(header, name) else units.magnitude_scale(header.unit(name)) or (named and named.scale)


def _check_vega(header: Header, inputs: InputTerms, key: str, offset: float, family: Collection[str]) -> None:
    kind, _, band = key.rpartition("_")
    if band not in _TELLING or not (optical := next((b for b in _WAY_TO_AB if f"{kind}_{b}" in inputs), None)):
        return
    colour, typical = (
        inputs[f"{kind}_{optical}"] - inputs[key],
        BANDS[optical].typical_minus_r - BANDS[band].typical_minus_r,
    )
    if header.mostly(colour, -math.inf, typical - _WAY_TO_AB[optical] * min(offset, _WIDEST_WAY_MAG), _MOST):
        name = inputs[key].columns()[0]
        ab, vega = (shlex.quote(f"{key}={name} [{scale}]") for scale in ("AB", "Vega"))
        raise HifracError(
            f"The column {name} seems to hold AB magnitudes, and {key} is on the Vega scale unless its unit says "
            f"otherwise: {optical} - {band.upper()} is around {header.votes.typical(colour):.2g}, where galaxies "
            f"have {typical:.2g}. Say which with --column {ab} or --column {vega}"
            + (f", which holds for {' and '.join(family)} too." if family else ".")
        )


def on_customary_scales(
    header: Header, inputs: InputTerms, keys: Collection[str], filters: Mapping[str, Filter]
) -> InputTerms:
    """`keys` are the inputs that no catalogue's conventions have settled."""
    scales = {key: _declared(header, inputs[key]) for key in keys if key in BANDS_OF and inputs[key].columns()}
    converted = dict(inputs)
    for key, scale in scales.items():
        kind, _, band = key.rpartition("_")
        family = [f"{kind}_{other}" for bands in _FAMILIES if band in bands for other in bands if other != band]
        family = [other for other in family if other in scales]
        shared = (scales[other] for other in family if not is_flux(header, inputs[other].columns()[0]))
        scale = scale or next(filter(None, shared), None)
        offsets = [filters[band].ab_minus_vega for band in BANDS_OF[key]]
        if scale == "AB":
            converted[key] -= offsets[0] - sum(offsets[1:])
        elif scale == "Vega" and not all(offsets):
            raise HifracError(
                f"The column {inputs[key].columns()[0]} is in Vega magnitudes, and {key} must be AB. Convert it, or "
                f"ignore it with --column {key}=. For Johnson-Cousins U, R and I, use --photometry johnson."
            )
        elif scale is None and len(offsets) == 1:
            _check_vega(header, inputs, key, offsets[0], [other for other in family if not scales[other]])
    return converted
