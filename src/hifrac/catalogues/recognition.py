"""Try every convention on a table, and settle which supplies each input."""

from typing import NamedTuple

from hifrac.catalogues.common import common_names, guessed, our_names, positions
from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.header import Header
from hifrac.catalogues.johnson import johnson_columns
from hifrac.catalogues.known.alfalfa import alfalfa_sdss, alpha40, alpha100
from hifrac.catalogues.known.budhies import budhies
from hifrac.catalogues.known.des import des
from hifrac.catalogues.known.dustpedia import dustpedia
from hifrac.catalogues.known.evcc import evcc
from hifrac.catalogues.known.fastspecfit import fastspecfit
from hifrac.catalogues.known.gama import gama
from hifrac.catalogues.known.gswlc import gswlc
from hifrac.catalogues.known.hyperleda import hyperleda
from hifrac.catalogues.known.isedfit import isedfit
from hifrac.catalogues.known.legacy import legacy_surveys
from hifrac.catalogues.known.local_volume import local_volume
from hifrac.catalogues.known.mightee import mightee, mightee_distant
from hifrac.catalogues.known.nsa import nsa
from hifrac.catalogues.known.panstarrs import panstarrs
from hifrac.catalogues.known.resolve import eco, resolve
from hifrac.catalogues.known.rubin import hsc, lsst
from hifrac.catalogues.known.sdss import sdss
from hifrac.catalogues.known.sga import sga
from hifrac.catalogues.known.xgass import xgass
from hifrac.catalogues.matched import combined_hi
from hifrac.catalogues.object_classes import object_classes
from hifrac.catalogues.plain_bands import further_bands, other_systems
from hifrac.catalogues.plain_shapes import further_shapes
from hifrac.catalogues.quantities import ABSOLUTE_MAGNITUDES, APERTURE, HI_INPUTS, MAGNITUDES, PHOTOMETRY
from hifrac.catalogues.systems import SDSS, UNMEASURED, beside, leader_of, without_labels
from hifrac.catalogues.terms import ABSENT, Term

ATLAS = "NASA-Sloan Atlas"
# In a join of several, the earlier supplies an input that both have.
CATALOGUES = {
    xgass: "xGASS",
    resolve: "RESOLVE",
    eco: "ECO",
    evcc: "EVCC",
    nsa: ATLAS,
    alfalfa_sdss: "ALFALFA-SDSS",
    alpha100: "ALFALFA a.100",
    alpha40: "ALFALFA a.40",
    isedfit: "iSEDfit",
    mightee: "MIGHTEE-HI",
    mightee_distant: "MIGHTEE-HI (z > 0.25)",
    budhies: "BUDHIES",
    dustpedia: "DustPedia",
    local_volume: "Local Volume",
    gswlc: "GSWLC",
    sga: "SGA-2020",
    fastspecfit: "FastSpecFit",
    legacy_surveys: "Legacy Surveys",
    gama: "GAMA",
    lsst: "LSST",
    hsc: "HSC",
    des: "DES",
    panstarrs: "Pan-STARRS",
    hyperleda: "HyperLeda",
}


class Recognised(NamedTuple):
    inputs: InputTerms
    fixed: InputTerms  # those that a catalogue's conventions fix, SDSS's among them
    surveys: dict[str, InputTerms]
    rivals: list[InputTerms]  # what plain names give, whether or not it won
    labels: InputTerms  # the system and the aperture of the magnitudes, where the table shows them
    johnson: list[str]  # columns, whether or not they are read


def _merged(*layers: InputTerms) -> InputTerms:
    """Earlier layers win. A quantity and its error, or an HI mass and its limit, come from one layer."""
    merged: InputTerms = {}
    for layer in layers:
        settled = {key for key in merged if not key.endswith("_err")}
        if settled & {"redshift", "cz_kms"}:
            settled |= {"redshift"}
        if settled & HI_INPUTS:
            settled |= HI_INPUTS
        for key, term in layer.items():
            borrowed_error = key.endswith("_err") and key.removesuffix("_err") not in layer
            if key not in merged and (key.removesuffix("_err") not in settled or borrowed_error):
                merged[key] = term
    return merged


def _columns(*layers: InputTerms) -> set[str]:
    return {name for layer in layers for term in layer.values() for name in term.columns()}


def _unclaimed(header: Header, layer: InputTerms, surveys: dict[str, InputTerms]) -> InputTerms:
    """A survey's `cz`, `r50` or `absrmag` is not ours, though the name is close."""
    if not surveys:
        return layer
    given, claimed = {key for inputs in surveys.values() for key in inputs}, _columns(*surveys.values())
    unwanted = {"cz_kms"} if "redshift" in given else set()
    unwanted |= ABSOLUTE_MAGNITUDES if MAGNITUDES & given else set()
    return {
        key: term
        for key, term in layer.items()
        if key in header.names or not (key in unwanted or claimed & set(term.columns()))
    }


def recognise(header: Header, asked: Term = ABSENT) -> Recognised:
    """`asked` is the system that the user wants, if any."""
    found = {name: inputs for convention, name in CATALOGUES.items() if (inputs := convention(header))}
    surveys = {name: {PHOTOMETRY: SDSS} | inputs for name, inputs in found.items() if without_labels(inputs)}
    claimed = _columns(*surveys.values())
    johnson = [name for name in johnson_columns(header) if name not in claimed]
    others = other_systems(header, johnson)
    for name in johnson:
        header.hide(name)
    known = [*surveys.values(), sdss(header)]
    plain = [_unclaimed(header, layer, surveys) for layer in (our_names(header), common_names(header), *others)]
    leader = leader_of([*known, *plain], asked)
    labels = {key: leader[key] for key in (PHOTOMETRY, APERTURE) if key in leader}
    known, plain = ([beside(leader, layer, asked) for layer in layers] for layers in (known, plain))
    fixed = _merged(combined_hi(header), *known)
    inputs = _merged(fixed, plain[0], positions(header), *plain[1:], object_classes(header))
    # A catalogue that gives stellar masses has its own distances, and many columns that only look like inputs.
    if not any("log_mstar" in survey for survey in surveys.values()):
        inputs = _merged(inputs, guessed(header, inputs))
    # A catalogue with an aperture of its own has said which of its bands to read.
    if labels.get(APERTURE, UNMEASURED) == UNMEASURED:
        inputs = beside(leader, further_bands(header, inputs, [*johnson, *claimed]), asked) | inputs
    inputs = further_shapes(header, inputs) | inputs
    return Recognised(inputs, fixed, dict(zip(surveys, known, strict=False)), plain, labels, johnson)
