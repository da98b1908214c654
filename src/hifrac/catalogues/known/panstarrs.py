"""Pan-STARRS1's stack, mean and forced tables, and VizieR's copy. Magnitudes are AB, and missing values −999."""

from hifrac.catalogues.conversions import InputTerms, present
from hifrac.catalogues.header import Header
from hifrac.catalogues.systems import measured_in
from hifrac.catalogues.terms import Term, within

# Best first. The PSF magnitudes, which VizieR calls `gmag` and so on, miss most of a galaxy's light.
_KINDS = ("KronMag", "FKronMag", "MeanKronMag", "Kmag", "SerMag", "PetMag")
_MARKS = tuple(band + kind for band in "gri" for kind in _KINDS if kind != "PetMag")


def panstarrs(header: Header) -> InputTerms:
    if not header.has_any(*_MARKS):
        return {}

    def positive(*names: str) -> Term:
        return within(header.find(*names), above=0)

    # Colours come from one kind of magnitude.
    kind = max(_KINDS, key=lambda kind: sum(header.has(band + kind) for band in "grizy"))
    # Other surveys have a `g_kron_mag` too.
    if not any(name.lower() == f"{band}{kind}".lower() for band in "gri" for name in header.called(band + kind)):
        return {}
    inputs = measured_in("ps1")
    for band in "grizy":
        inputs[f"mag_{band}"] = positive(band + kind)
        inputs[f"mag_{band}_err"] = positive(f"{band}{kind}Err", f"e_{band}{kind}")
    shape = {"r50_major_arcsec": positive("rSerRadius", "iSerRadius"), "axis_ratio": positive("rSerAb", "iSerAb")}
    position = {"ra": header.find_ra("raMean", "raStack"), "dec": header.find_dec("decMean", "decStack")}
    return present(inputs | shape | position)
