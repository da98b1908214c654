"""Whose filters and apertures a table's magnitudes were measured through."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Filter:
    """`curve` is speclite's name for it. Magnitudes are on the filter's customary scale: AB, less `ab_minus_vega`."""

    curve: str
    extinction_per_ebv: float  # for SFD's E(B−V): Schlafly & Finkbeiner 2011, and Yuan et al. 2013 in the ultraviolet
    ab_minus_vega: float = 0.0  # Blanton & Roweis 2007, and the WISE Explanatory Supplement
    zero_point_mag: float = 0.0  # how much fainter than that its survey's magnitudes really are

    @property
    def ab_offset_mag(self) -> float:
        """What takes a catalogue's magnitude to a true AB one."""
        return self.ab_minus_vega - self.zero_point_mag


def _family(prefix: str, **extinction_per_ebv: float) -> dict[str, Filter]:
    return {band: Filter(f"{prefix}-{band}", value) for band, value in extinction_per_ebv.items()}


# A band has this filter unless the table's system has its own.
USUAL_FILTERS = {
    **_family("galex", fuv=6.89, nuv=7.24),
    "u": Filter("sdss2010-u", 4.239, zero_point_mag=0.04),  # SDSS's own notes on flux calibration
    **_family("sdss2010", g=3.303, r=2.285, i=1.698, z=1.263),
    **_family("panstarrs", y=1.087),
    "b": Filter("bessell-B", 3.626, -0.09),
    "v": Filter("bessell-V", 2.742, 0.02),
    "j": Filter("twomass-J", 0.709, 0.91),
    "h": Filter("twomass-H", 0.449, 1.39),
    "k": Filter("twomass-Ks", 0.302, 1.85),
    "w1": Filter("wise2010-W1", 0.184, 2.699),
    "w2": Filter("wise2010-W2", 0.113, 3.339),
}
_OWN_FILTERS = {
    "sdss": {},
    "legacy": _family("decam2014", u=3.995, g=3.214, r=2.165, i=1.592, z=1.211) | {"y": Filter("decam2014-Y", 1.064)},
    "legacy-north": _family("BASS", g=3.214, r=2.165) | _family("MzLS", z=1.211),
    "lsst": _family("lsst2023", u=4.145, g=3.237, r=2.273, i=1.684, z=1.323, y=1.088),
    "hsc": _family("hsc2017", g=3.240, z=1.263, y=1.075)
    | {"r": Filter("hsc2017-r2", 2.276), "i": Filter("hsc2017-i2", 1.633)},
    "ps1": _family("panstarrs", g=3.172, r=2.271, i=1.682, z=1.322),
    "johnson": {
        "u": Filter("bessell-U", 4.334, 0.79),
        "r": Filter("bessell-R", 2.169, 0.21),
        "i": Filter("bessell-I", 1.505, 0.45),
    },
}
# Each photometric system's filter for every band. A row names its system by its place here.
SYSTEMS = {name: USUAL_FILTERS | own for name, own in _OWN_FILTERS.items()}
# How a catalogue's magnitudes sample a galaxy, likewise by place. The first is the models' own.
APERTURES = ("sdss", "unmeasured", "nsa", "resolve", "eco", "sga", "mightee", "dustpedia", "hyperleda", "lvg")
