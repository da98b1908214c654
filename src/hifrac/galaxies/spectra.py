"""One model of galaxy spectra: the magnitudes in any filter, at any redshift, are jointly Gaussian.

A galaxy is a vector of independent standard normal coefficients, and each of its magnitudes is linear in them.
`python scripts/fit_spectra.py` fits the weights.
"""

import json
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import numpy as np
import safetensors
import safetensors.numpy

from hifrac.galaxies.bands import COLOURS
from hifrac.galaxies.filters import USUAL_FILTERS

WEIGHTS = Path(__file__).with_name("spectra.safetensors")
MAX_REDSHIFT, REDSHIFT_STEP = 0.5, 0.025
REDSHIFT_KNOTS = np.linspace(0, MAX_REDSHIFT, round(MAX_REDSHIFT / REDSHIFT_STEP) + 1)
# What photometry gives the models, in SDSS's filters at z = 0.
REST_FRAME = ("absmag_r", *COLOURS)
G_R = REST_FRAME.index("g_r")
# How log M_HI follows an error that moves a galaxy's luminosity and all its colours together, on average.
MASS_DEX_PER_MAG = np.array([{"absmag_r": -0.25, "g_r": -2.5}.get(name, 0) for name in REST_FRAME])


@dataclass(frozen=True)
class Aperture:
    """What takes a catalogue's REST_FRAME quantities to SDSS's: `shift` + `slope` × g−r, good to `error_dex` in HI.

    A catalogue that finds more light finds a larger half-light radius too, which `size_dex` undoes.
    """

    shift: tuple[float, ...] = (0.0,) * len(REST_FRAME)
    slope: tuple[float, ...] = (0.0,) * len(REST_FRAME)
    error_dex: float = 0.0
    size_dex: float = 0.0


@dataclass(frozen=True, eq=False)
class Spectra:
    """`magnitudes` has an array (redshift knots, 1 + coefficients) for each filter curve: a mean, then loadings.

    They are AB magnitudes less the distance modulus and the galaxy's own M_r.
    """

    magnitudes: dict[str, np.ndarray]
    apertures: dict[str, Aperture]

    @cached_property
    def features(self) -> np.ndarray:
        """The REST_FRAME quantities, as SDSS would see them from each knot: (knots, quantities, 1 + coefficients)."""

        def of(band: str) -> np.ndarray:
            table = self.magnitudes[USUAL_FILTERS[band].curve].astype(float)
            table[:, 0] -= USUAL_FILTERS[band].ab_offset_mag
            return table

        return np.stack([of("r"), *(of(colour.blue) - of(colour.red) for colour in COLOURS.values())], axis=1)

    def to_bytes(self) -> bytes:
        apertures = json.dumps({name: vars(aperture) for name, aperture in self.apertures.items()})
        arrays = {curve: np.ascontiguousarray(table, np.float32) for curve, table in self.magnitudes.items()}
        return safetensors.numpy.save(arrays, {"apertures": apertures})


@cache
def shipped_spectra() -> Spectra:
    with safetensors.safe_open(WEIGHTS, framework="numpy") as file:
        magnitudes = {curve: file.get_tensor(curve) for curve in file.keys()}  # noqa: SIM118 (not a dict)
        apertures = json.loads(file.metadata()["apertures"])
    return Spectra(magnitudes, {name: Aperture(**fields) for name, fields in apertures.items()})


def colour_at(name: str, g_r: np.ndarray) -> np.ndarray:
    """The rest-frame colour that is typical for this g−r."""
    ours, theirs = shipped_spectra().features[0, [G_R, REST_FRAME.index(name)]]
    return float(theirs[0]) + float(theirs[1:] @ ours[1:] / (ours[1:] @ ours[1:])) * (g_r - float(ours[0]))


def typical_g_r(absmag_r: np.ndarray) -> np.ndarray:
    """For a galaxy of which only the luminosity is known."""
    return np.clip(0.55 - 0.07 * (absmag_r + 19), 0.3, 0.8)
