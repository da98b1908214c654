"""The photometric bands and colours, from which their input columns follow. `filters.py` has each telescope's."""

import math
from dataclasses import dataclass

# Where a row has neither an extinction nor a position: the mean and scatter over surveys of high Galactic latitude.
TYPICAL_EBV, EBV_SCATTER = 0.03, 0.03
# No galaxy is fainter than this, in any band.
FAINTEST_ABSMAG = -4


@dataclass(frozen=True)
class Band:
    """A part of the spectrum, which gives the inputs `mag_NAME` and `ext_NAME`.

    Its magnitudes less r's are rough, and serve only to tell a wrong column or cell. `usual_error` is how well it
    ties to other bands in catalogues that state no error, and sets its weight among bands that overlap.
    """

    name: str
    wavelength_nm: float
    typical_minus_r: float
    possible_minus_r: tuple[float, float]
    usual_error: float
    has_absmag: bool = False

    @property
    def distance_from_r(self) -> float:
        return abs(math.log(self.wavelength_nm / BANDS["r"].wavelength_nm))

    @property
    def brightest_absmag(self) -> float:
        return min(-27, -27 + 1.5 * self.typical_minus_r)


@dataclass(frozen=True)
class Colour:
    """A difference of two bands, which is an input. Those with errors are features too, which `Feature` explains."""

    blue: str
    red: str
    possible: tuple[float, float]
    usual_error: float = 0.0
    zero_point_error: float = 0.0

    @property
    def name(self) -> str:
        return f"{self.blue}_{self.red}"


BANDS = {
    band.name: band
    for band in (
        Band("fuv", 153, 4.3, (-2.5, 12), 0.1),
        Band("nuv", 230, 3.6, (-2, 10), 0.03, has_absmag=True),
        Band("u", 355, 2.0, (-1.5, 6), 0.005, has_absmag=True),
        Band("b", 440, 1.0, (-1.2, 3.5), 0.04, has_absmag=True),
        Band("g", 469, 0.6, (-1, 2.5), 0.002, has_absmag=True),
        Band("v", 550, 0.25, (-1, 2), 0.03, has_absmag=True),
        Band("r", 617, 0, (0, 0), 0.002, has_absmag=True),
        Band("i", 748, -0.31, (-2.2, 1.5), 0.002, has_absmag=True),
        Band("z", 893, -0.54, (-2.5, 2), 0.003, has_absmag=True),
        Band("y", 962, -0.62, (-3, 2), 0.05),
        Band("j", 1235, -1.7, (-4.5, 1.5), 0.12),
        Band("h", 1662, -2.35, (-5.5, 1), 0.12),
        Band("k", 2159, -2.6, (-6, 1), 0.15, has_absmag=True),
        Band("w1", 3368, -2.7, (-7, 1), 0.15),
        Band("w2", 4618, -2.7, (-8, 1.5), 0.2),
    )
}
INPUT_COLOURS = {
    colour.name: colour
    for colour in (
        Colour("nuv", "r", (-2, 10), usual_error=0.15, zero_point_error=0.04),
        Colour("u", "r", (-1, 6), usual_error=0.07, zero_point_error=0.03),
        Colour("g", "r", (-1, 2.5), usual_error=0.035, zero_point_error=0.012),
        Colour("g", "i", (-1.5, 3.5), usual_error=0.04, zero_point_error=0.015),
        Colour("r", "z", (-2, 2.5), usual_error=0.06, zero_point_error=0.02),
        Colour("u", "g", (-1, 4)),
        Colour("r", "i", (-1.5, 2.2)),
        Colour("i", "z", (-1.5, 1.5)),
        Colour("u", "b", (-1.5, 2)),
        Colour("b", "v", (-0.7, 2.2)),
        Colour("b", "r", (-1, 3.5)),
        Colour("v", "r", (-1, 2)),
        Colour("v", "i", (-1, 3)),
        Colour("b", "k", (-1, 8)),
    )
}
COLOURS = {name: colour for name, colour in INPUT_COLOURS.items() if colour.usual_error}
# In the order in which they are tried for the luminosity.
NEAREST_TO_R = sorted(BANDS, key=lambda name: BANDS[name].distance_from_r)
LUMINOSITY_BANDS = [name for name in NEAREST_TO_R if BANDS[name].has_absmag]
