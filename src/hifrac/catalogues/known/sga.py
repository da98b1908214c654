"""The Siena Galaxy Atlas 2020 (Moustakas et al. 2023). Magnitudes are as observed, and missing values are −1."""

from hifrac.catalogues.common import bare_z
from hifrac.catalogues.conversions import InputTerms, find_input, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import Term, first, labelled, where, within

# D25 over the diameter at r = 26, and its relative scatter, among the galaxies that have both.
_D25_PER_D26, _D25_SCATTER = 0.58, 0.24
_MOST_LIGHT_OUTSIDE_MAG = 1.0  # A curve of growth that adds more to the last isophote has run away.


def sga(header: Header) -> InputTerms:
    if not header.has_any("R_MAG_SB26", "R_COG_PARAMS_MTOT", "D25_LEDA", "R_SMA50"):
        return {}

    def positive(*names: str, unit: str | None = None) -> Term:
        return within(header.find(*names, unit=unit), above=0)

    inputs = measured_in("legacy", "sga")
    for band in "grz":
        # One isophote serves all three bands, so its colours are better than those of the curves of growth.
        inputs[f"mag_{band}"] = first(positive(f"{band}_MAG_SB26"), positive(f"{band}_COG_PARAMS_MTOT"))
        inputs[f"mag_{band}_err"] = positive(f"{band}_MAG_SB26_ERR", f"e_{band}magSB26")
    total = positive("R_COG_PARAMS_MTOT")
    outside = positive("R_MAG_SB26") - total
    d25, from_d26 = positive("D25_LEDA", unit="arcmin") * 60, positive("SMA_SB26", unit="arcsec") * (2 * _D25_PER_D26)
    own_redshift = find_input(header, "redshift", "redshift") or bare_z(header)[0]
    return present(
        inputs
        | {
            "redshift": header.find("Z_LEDA") and first(own_redshift, within(header.find("Z_LEDA"), above=-0.5)),
            "total_mag_r": labelled(where(total, outside, below=_MOST_LIGHT_OUTSIDE_MAG), "R_COG_PARAMS_MTOT"),
            "r50_major_arcsec": positive("R_SMA50", unit="arcsec"),
            "d25_arcsec": d25 or from_d26,
            **({} if d25 else {"d25_arcsec_err": from_d26 * _D25_SCATTER}),
            "axis_ratio": first(positive("BA"), positive("BA_LEDA")),
            "t_type": find_input(header, "t_type", "MORPHTYPE"),
        }
    )
