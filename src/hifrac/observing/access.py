"""Which galaxies an instrument can observe, and which are worth observing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from hifrac.cosmology import LIGHT_SPEED_KMS, velocity_kms
from hifrac.galaxies.flags import Flag
from hifrac.observing.telescopes import Instrument
from hifrac.surveys.alfalfa_coverage import MILKY_WAY_KMS
from hifrac.tables.new_columns import Flags
from hifrac.totals.knowledge import HIPosterior, ModelledCatalog

HI_LINE_MHZ = 1420.405751


class PlanFlag(Flags):
    """The words of `plan_flags`. A barred row is no target."""

    DUPLICATE = "that repeat a galaxy", True
    NO_POSITION = "without a position", True
    OUTSIDE_SKY = "outside the sky that it reaches", True
    OUTSIDE_FIELDS = "outside the fields", True
    OUTSIDE_BAND = "outside its band", True
    INTERFERENCE = "under interference", True
    DETECTED = "already detected", True
    NO_FORECAST = "without a prediction or a distance", True
    OUT_OF_DOMAIN = "outside the model's domain", True
    UNDETECTED = "missed by an earlier search"
    INTERMITTENT_INTERFERENCE = "under interference now and then"
    RESOLVED = "over two beams in area"
    CONFUSED = "another row in the beam"


UNOBSERVABLE = PlanFlag.OUTSIDE_SKY | PlanFlag.OUTSIDE_FIELDS | PlanFlag.OUTSIDE_BAND | PlanFlag.INTERFERENCE


def line_mhz(cz_kms: Any) -> Any:
    return HI_LINE_MHZ / (1 + cz_kms / LIGHT_SPEED_KMS)


def sky_and_velocity(sample: ModelledCatalog) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """RA, Dec and cz for every row."""
    ra, dec, cz_kms = sample.from_galaxies(lambda _, g: (g.ra, g.dec, velocity_kms(g.cz_kms, g.distance_mpc)))
    return ra, dec, cz_kms


def access_flags(known: HIPosterior, instrument: Instrument) -> np.ndarray:
    """Every flag but OUTSIDE_FIELDS, and RESOLVED and CONFUSED, which bar no target and cost more to work out."""
    galaxies = known.galaxies
    cz_kms = velocity_kms(galaxies.cz_kms, galaxies.distance_mpc)
    mhz, placed = line_mhz(cz_kms), np.isfinite(galaxies.ra + galaxies.dec)
    raised = {
        PlanFlag.DUPLICATE: known.repeats,
        PlanFlag.NO_POSITION: ~placed & instrument.needs_positions,
        PlanFlag.OUTSIDE_SKY: placed & ~instrument.covers(galaxies.ra, galaxies.dec),
        PlanFlag.OUTSIDE_BAND: np.isfinite(mhz) & ~_within(mhz, [instrument.band_mhz]),
        PlanFlag.INTERFERENCE: _within(mhz, instrument.interference_mhz) | (abs(cz_kms) <= MILKY_WAY_KMS),
        PlanFlag.DETECTED: known.measured,
        PlanFlag.NO_FORECAST: ~known.known | np.isnan(galaxies.distance_mpc),
        PlanFlag.OUT_OF_DOMAIN: Flag.OUT_OF_DOMAIN.within(known.flags) & ~known.measured,
        PlanFlag.UNDETECTED: known.limited,
        PlanFlag.INTERMITTENT_INTERFERENCE: _within(mhz, instrument.intermittent_mhz),
    }
    return np.bitwise_or.reduce([flag.where(rows) for flag, rows in raised.items()])


def _within(mhz: np.ndarray, bands: Sequence[tuple[float, float]]) -> np.ndarray:
    inside = np.zeros(len(mhz), bool)
    for low, high in bands:
        inside |= (mhz >= low) & (mhz <= high)
    return inside


def count_skipped(flags: np.ndarray) -> dict[str, int]:
    """How many rows are set aside for each reason, counting each under its first."""
    counts = {}
    for flag in PlanFlag:
        if flag.bars and (here := flag.within(flags)).any():
            counts[flag.meaning], flags = int(here.sum()), flags[~here]
    return counts


def describe_skipped(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in counts.items())
