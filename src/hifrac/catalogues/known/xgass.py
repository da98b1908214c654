"""The xGASS representative sample (Catinella et al. 2018). Missing values are −99."""

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.terms import Term, first, log10, where, within

_MARKS = ("GASS", "zSDSS", "lgMstar", "model_r", "petrR50_r", "NUVr", "HIsrc")
_NON_DETECTION = 4


def xgass(header: Header) -> InputTerms:
    if sum(map(header.has, _MARKS)) < 3 and not header.has("HIsrc", "lgMHI"):
        return {}

    def column(name: str, unit: str | None = None) -> Term:
        return within(header.find(name, unit=unit), above=-90)

    # For a non-detection, lgMHI is the upper limit; without HIsrc it cannot be used.
    mass, source = column("lgMHI"), column("HIsrc")
    return present(
        {
            "redshift": column("zSDSS"),
            "mag_r": column("model_r"),
            "mag_r_err": column("merr_r"),
            "ext_r": column("ext_r"),
            "nuv_r": column("NUVr"),
            "r50_arcsec": column("petrR50_r", "arcsec"),
            "r90_arcsec": column("petrR90_r", "arcsec"),
            "axis_ratio": column("expAB_r"),
            "log_mstar": column("lgMstar"),
            "log_mstar_distance_mpc": column("Dlum", "Mpc"),
            "log_sfr": first(column("lgSFR_tot_median"), log10(within(column("SFR_best"), above=0))),
            "log_mhi": where(mass, source, below=_NON_DETECTION),
            "log_mhi_limit": where(mass, source, above=_NON_DETECTION - 1),
            "log_mhi_distance_mpc": column("Dlum", "Mpc"),
        }
    )
