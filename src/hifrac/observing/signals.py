"""What to expect of each galaxy at the telescope: its line, its size, and its chance of detection."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hifrac.cosmology import velocity_kms
from hifrac.galaxies import hi
from hifrac.galaxies.detection import beams_covered
from hifrac.observing import detection
from hifrac.observing.access import UNOBSERVABLE, PlanFlag, line_mhz, sky_and_velocity
from hifrac.observing.confusion import neighbour_arcmin
from hifrac.observing.fields.placement import Placement
from hifrac.observing.telescopes import Instrument, Telescope
from hifrac.tables.new_columns import CENTRAL_QUANTILES
from hifrac.totals.knowledge import HIPosterior, ModelledCatalog

RESOLVED_BEAMS = 2.0


@dataclass(frozen=True)
class Signals:
    """Some galaxies under one instrument. Quantiles have a row for each of CENTRAL_QUANTILES."""

    known: HIPosterior
    instrument: Instrument
    snr: float
    threshold: tuple[np.ndarray, np.ndarray]  # of the observation that is planned
    access: np.ndarray  # bits of PlanFlag
    neighbour_arcmin: np.ndarray
    ranks: np.ndarray | None  # None in a forecast for every row
    minutes: np.ndarray | None  # on axis; this and the next are None without a telescope
    hours: np.ndarray | None  # by the clock
    placement: Placement | None = None  # in an array's fields

    @property
    def on_source_minutes(self) -> np.ndarray | None:
        return self.minutes if self.placement is None else self.placement.of_field(self.placement.fields.minutes)

    @property
    def line_mhz(self) -> np.ndarray:
        return line_mhz(velocity_kms(self.known.galaxies.cz_kms, self.known.galaxies.distance_mpc))

    @cached_property
    def log_mhi(self) -> np.ndarray:
        return self.known.quantiles([*CENTRAL_QUANTILES.values()])

    @cached_property
    def log_gas_fraction(self) -> np.ndarray:
        return self.log_mhi - self.known.galaxies.log_mstar

    @cached_property
    def flux_jy_kms(self) -> np.ndarray:
        return hi.flux_from_log_mhi(self.log_mhi, self.known.galaxies.distance_mpc, self.known.galaxies.redshift)

    @cached_property
    def w50_kms(self) -> np.ndarray:
        galaxies, (low, median, high) = self.known.galaxies, self.log_mhi
        from_mass = hi.line_width_slope(galaxies.log_mstar, median) * (high - low) / 2
        spread = np.hypot(hi.line_width_scatter_dex(galaxies.axis_ratio), from_mass)
        return 10 ** (hi.log_line_width(galaxies.log_mstar, median, galaxies.axis_ratio) + np.outer([-1, 0, 1], spread))

    @cached_property
    def size_beams(self) -> np.ndarray:
        return beams_covered(self.known.galaxies, self.log_mhi[1], self.instrument.beam_arcmin)[0]

    @cached_property
    def chance(self) -> np.ndarray:
        """Of detection, whatever the position and frequency."""
        return self.known.chance(*self.threshold)

    @property
    def flags(self) -> np.ndarray:
        resolved, confused = self.size_beams > RESOLVED_BEAMS, np.isfinite(self.neighbour_arcmin)
        return self.access | PlanFlag.RESOLVED.where(resolved) | PlanFlag.CONFUSED.where(confused)

    def rms_mjy(self) -> np.ndarray | None:
        if self.minutes is None or not isinstance(self.instrument, Telescope):
            return None
        return self.instrument.rms_mjy(self.minutes, dec=self.known.galaxies.dec)

    def if_observable(self, chances: np.ndarray) -> np.ndarray:
        unknown = np.where(PlanFlag.NO_POSITION.within(self.access), np.nan, chances * self.instrument.sky_share)
        return np.where(UNOBSERVABLE.within(self.access), 0, unknown)

    def chance_in(self, minutes: float) -> np.ndarray | None:
        if not isinstance(telescope := self.instrument, Telescope):
            return None
        response = 1 if self.placement is None else np.where(self.placement.inside, self.placement.response, 1)
        threshold = detection.threshold_in(self.known.galaxies, telescope, minutes * response, self.snr)
        return self.if_observable(self.known.chance(*threshold))


def neighbours_in_beam(sample: ModelledCatalog, rows: np.ndarray | slice, instrument: Instrument) -> np.ndarray:
    """For each of `rows`, the angle to a galaxy that may confuse it; NaN for every other row of the sample."""
    angles = np.full(len(sample), np.nan, np.float32)
    if instrument.beam_arcmin is not None:
        ra, dec, cz_kms = sky_and_velocity(sample)
        ra, first = sample.duplicates.hidden(ra), sample.duplicates.first[rows]
        angles[rows] = neighbour_arcmin(ra, dec, cz_kms, instrument.beam_arcmin, first)
    return angles
