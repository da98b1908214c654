"""What a stack needs to know of each galaxy before any draw: whether it can be stacked, its line and its size."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies import hi
from hifrac.galaxies.detection import beams_covered
from hifrac.galaxies.flags import Flag
from hifrac.observing.access import PlanFlag, access_flags
from hifrac.observing.telescopes import Instrument
from hifrac.totals.knowledge import LN10, HIPosterior, ModelledCatalog

USUAL_ERROR_KMS = 35.0  # assumed, for a redshift that states none
LARGEST_ERROR_KMS = 1000.0  # beyond it, as for a photometric redshift, a line is lost in the baseline
NO_SOURCE = PlanFlag.DUPLICATE | PlanFlag.NO_FORECAST | PlanFlag.OUT_OF_DOMAIN


@dataclass(frozen=True)
class StackGalaxies:
    """Velocities are in the rest frame. Lines and discs are those of each galaxy's expected HI mass."""

    flags: np.ndarray  # bits of PlanFlag
    ra: np.ndarray
    dec: np.ndarray
    redshift: np.ndarray
    distance_mpc: np.ndarray
    log_mstar: np.ndarray
    colour: np.ndarray
    mass: np.ndarray
    w50_kms: np.ndarray
    width_scatter_dex: np.ndarray
    error_kms: np.ndarray  # of the redshift
    disc_beams: np.ndarray  # the area of the HI disc; a beam is wider by 1 + z at the frequency of the line
    on_prior: np.ndarray  # whether its HI rests on the prior for evolution

    @property
    def emits(self) -> np.ndarray:
        """The rows whose HI counts: in their own spectrum, if they are stacked, and in their neighbours'."""
        return ~NO_SOURCE.within(self.flags)


def expected_mass(known: HIPosterior) -> np.ndarray:
    """The linear mean; under a limit, at most half of that, which is close enough for a width and a size."""
    weights, means, sigmas = (
        part.astype(np.float32) for part in (known.mixture.weights, known.mixture.means, known.mixture.sigmas)
    )
    mean = np.einsum("gmc,gmc->g", weights, np.exp(LN10 * means + (LN10 * sigmas) ** 2 / 2)) / known.mixture.n_members
    return np.minimum(mean, 10 ** known.limit.astype(np.float32) / 2)


def describe_galaxies(sample: ModelledCatalog, instrument: Instrument, usual_error_kms: float) -> StackGalaxies:
    def one_chunk(known: HIPosterior, rows: np.ndarray) -> list[np.ndarray]:
        galaxies, mass = known.galaxies, expected_mass(known)
        log_mhi, stated = np.log10(mass), known.galaxies.redshift_err
        is_stated = (stated > 0) & np.isfinite(stated)
        error_kms = np.where(is_stated, LIGHT_SPEED_KMS * stated / (1 + galaxies.redshift), usual_error_kms)
        line = 10 ** hi.log_line_width(galaxies.log_mstar, log_mhi, galaxies.axis_ratio)
        beam_arcmin: Any = instrument.beam_arcmin and instrument.beam_arcmin * (1 + galaxies.redshift)
        numbers = (
            *(galaxies.redshift, galaxies.distance_mpc, galaxies.log_mstar, galaxies.colour, mass),
            *(line, hi.line_width_scatter_dex(galaxies.axis_ratio), error_kms),
            beams_covered(galaxies, log_mhi, beam_arcmin)[0] - 1,
        )
        return [
            access_flags(known, instrument),
            galaxies.ra,
            galaxies.dec,
            *(values.astype(np.float32) for values in numbers),
            Flag.EVOLUTION.within(known.flags) & ~known.measured,
        ]

    return StackGalaxies(*map(np.concatenate, zip(*sample.map("Forecasting lines", one_chunk), strict=True)))
