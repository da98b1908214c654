"""Why a row has no result, or needs care."""

from enum import IntFlag

import numpy as np


class Flag(IntFlag):
    """Each member's name, in lower case, is the word in `hifrac_flags`."""

    NO_INPUT = 1
    NO_DISTANCE = 2
    TOO_FAR = 4
    BAD_VALUE = 8
    NEARBY = 16
    OUT_OF_DOMAIN = 32
    BELOW_LIMITS = 64
    TAIL_BELOW_LIMITS = 128


NO_RESULT = Flag.NO_INPUT | Flag.NO_DISTANCE | Flag.TOO_FAR
MEANINGS = {
    Flag.NO_INPUT: "no result: it needs a distance and a magnitude, an absolute magnitude or a stellar mass",
    Flag.NO_DISTANCE: "no result: the redshift is zero or negative, and there is no distance",
    Flag.TOO_FAR: "no result: beyond z = 0.15",
    Flag.BAD_VALUE: "an impossible value was ignored",
    Flag.NEARBY: "under 3,000 km/s, so the redshift gives a poor distance; supply distance_mpc",
    Flag.OUT_OF_DOMAIN: "unlike the training galaxies; check the inputs",
    Flag.BELOW_LIMITS: "the median is below what any training survey could detect; read it as an upper limit",
    Flag.TAIL_BELOW_LIMITS: "the 16% quantile is below what any training survey could detect",
}


def raised(flag: Flag, where: np.ndarray) -> np.ndarray:
    """Bits to combine with `|`."""
    return where * np.uint8(flag)


def words(bits: int, kind: type[IntFlag] = Flag) -> str:
    """The lower-case names of the raised flags, with spaces between."""
    return " ".join(str(flag.name).lower() for flag in kind if bits & flag.value)
