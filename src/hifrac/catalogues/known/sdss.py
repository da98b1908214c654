"""SDSS SkyServer and MPA-JHU names: colours from model magnitudes, luminosity from cModel or Petrosian."""

from hifrac.catalogues.common import bare_z
from hifrac.catalogues.conversions import InputTerms, find_input, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.quantities import PHOTOMETRY
from hifrac.catalogues.systems import SDSS
from hifrac.catalogues.terms import ABSENT, Constant, Term, apparent, first

_BANDS = "ugriz"
_GALAXY_MAG_RANGE = (8, 27)


def _family(header: Header, prefix: str) -> InputTerms:
    return present({band: find_input(header, f"mag_{band}", f"{prefix}_{band}") for band in _BANDS})


def _bare_bands(header: Header) -> InputTerms:
    """u, g, r, i and z, which PhotoObj offers as short names for the model magnitudes."""
    bands = present({band: apparent(header.find_between(*_GALAXY_MAG_RANGE, band)) for band in "ugri"})
    # A lone `i` is more often an index or an inclination.
    return present({**bands, "z": bare_z(header)[1]}) if "r" in bands or len(bands) > 1 else {}


def _photometry(header: Header) -> InputTerms:
    model, dereddened = _family(header, "modelMag"), _family(header, "dered")
    extinction = {band: header.find(f"extinction_{band}", f"ext_{band}") for band in _BANDS}
    ours, bare = _family(header, "mag"), _bare_bands(header)
    if len(ours) >= len(bare):
        bare = {}
    for band, corrected in dereddened.items():
        extinction[band] = extinction[band] or (model.get(band) or bare.get(band, ABSENT)) - corrected
    restored = {band: corrected + extinction[band] or corrected for band, corrected in dereddened.items()}
    # Colours come from one kind of magnitude: that with the most bands, and the earliest on a tie.
    families = [
        ("modelMag", model),
        ("modelMag", bare),
        ("modelMag", {**restored, **model}),
        ("cModelMag", _family(header, "cModelMag")),
        ("petroMag", _family(header, "petroMag")),
        ("", ours),
    ]
    prefix, bands = max(families, key=lambda family: len(family[1]))
    if not prefix:
        bands = {}
    inputs: InputTerms = {f"ext_{band}": term for band, term in extinction.items()}
    if bands and bands is not bare:  # Bare letters could be any telescope's.
        inputs[PHOTOMETRY] = SDSS
    for band, term in bands.items():
        inputs[f"mag_{band}"] = term
        # Alone, `z_err` is the error on a redshift.
        short = [style.format(band) for style in ("err_{}", "{}_err", "e_{}") if header.has(style.format("r"))]
        inputs[f"mag_{band}_err"] = header.find(f"{prefix}Err_{band}", *short)
        if term is dereddened.get(band):
            inputs[f"ext_{band}"] = Constant(0)
    for band in "ri":
        # Without the extinction, a magnitude as observed cannot stand beside dereddened ones.
        if inputs[f"ext_{band}"] != Constant(0):
            inputs |= _total(header, band, inputs.get(f"mag_{band}"))
    return inputs


def _total(header: Header, band: str, for_colours: Term | None) -> InputTerms:
    kinds = {kind: term for kind in ("cModelMag", "petroMag") if (term := _family(header, kind).get(band))}
    total = first(*kinds.values())
    if not total or total == for_colours:
        return {}
    return {
        f"total_mag_{band}": total,
        f"total_mag_{band}_err": header.find(f"{next(iter(kinds))}Err_{band}"),
    }


def _mpa_jhu(header: Header, key: str, stem: str) -> InputTerms:
    median = header.find(f"{stem}_p50")
    half_width = (header.find(f"{stem}_p84") - header.find(f"{stem}_p16")) / 2
    return {key: median, f"{key}_err": half_width}


def sdss(header: Header) -> InputTerms:
    return present(
        {
            **_photometry(header),
            "r50_arcsec": find_input(header, "r50_arcsec", "petroR50_r"),
            "r90_arcsec": find_input(header, "r90_arcsec", "petroR90_r"),
            "r50_arcsec_err": header.find("petroR50Err_r", unit="arcsec"),
            "r90_arcsec_err": header.find("petroR90Err_r", unit="arcsec"),
            "axis_ratio": header.find("expAB_r"),
            "axis_ratio_err": header.find("expABErr_r"),
            **_mpa_jhu(header, "log_mstar", "lgm_tot"),
            **_mpa_jhu(header, "log_sfr", "sfr_tot"),
        }
    )
