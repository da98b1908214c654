"""The Dark Energy Survey's coadded catalogues, which share DECam's filters with the Legacy Surveys' south."""

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.parts import dereddened
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import within

_MARKS = ("COADD_OBJECT_ID", "EBV_SFD98", "MAG_AUTO_Y", "MAG_AUTO_R_DERED", "WAVG_MAG_PSF_R", "SPREAD_MODEL_R")


def des(header: Header) -> InputTerms:
    if not header.has_any(*_MARKS) or not header.has_any("MAG_AUTO_R", "MAG_AUTO_R_DERED"):
        return {}
    inputs, ending = measured_in("legacy"), "" if header.has("MAG_AUTO_R") else "_DERED"
    for band in "grizy":
        inputs[f"mag_{band}"] = within(header.find(f"MAG_AUTO_{band}{ending}"), 0, 50)
        inputs[f"mag_{band}_err"] = within(header.find(f"MAGERR_AUTO_{band}"), 0, 50)
    return present(dereddened(inputs) if ending else inputs | {"ebv": header.find("EBV_SFD98")})
