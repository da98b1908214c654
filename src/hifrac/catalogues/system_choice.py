"""The system that a table is read in: its own, or the one that the user's options and columns ask for."""

from hifrac.catalogues.band_names import band_name
from hifrac.catalogues.choices import confirms
from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.header import Header
from hifrac.catalogues.johnson import says_johnson
from hifrac.catalogues.quantities import APERTURE, BANDS_OF, PHOTOMETRY
from hifrac.catalogues.recognition import Recognised
from hifrac.catalogues.systems import IN_A_SYSTEM, JOHNSON, LEGACY, SDSS, legacy_by_row, name_of, system, without
from hifrac.catalogues.terms import ABSENT, Term
from hifrac.errors import HifracError


def revealed_system(header: Header, named: InputTerms) -> Term:
    """What the names and units of the user's own columns say, as `g_hsc` does."""
    for name in (name for key in IN_A_SYSTEM & named.keys() for name in named[key].columns()[:1]):
        if says_johnson(header, name):
            return JOHNSON
        if (found := band_name(name)) and found.system:
            return system(found.system)
    return ABSENT


def in_system(found: Recognised, named: InputTerms, asked: Term) -> tuple[Recognised, list[str]]:
    """`found`, with the labels that hold once the user has had a say, and anything that they should be told."""
    stated, own = found.labels.get(PHOTOMETRY, ABSENT), IN_A_SYSTEM & found.inputs.keys()
    theirs = {key for key in IN_A_SYSTEM & named.keys() if named[key]}
    if asked and stated and own and asked != stated and (stated, asked) != (LEGACY, system("legacy-north")):
        shown, wanted = name_of(PHOTOMETRY, stated), name_of(PHOTOMETRY, asked)
        columns = ", ".join(dict.fromkeys(name for key in sorted(own) for name in found.inputs[key].columns()[:1]))
        relabelled = found._replace(labels={PHOTOMETRY: asked})
        if own.isdisjoint(found.fixed) and not theirs:
            return relabelled, [f"The names {columns} suggest {shown} filters, but are read as {wanted}."]
        if not theirs:
            raise HifracError(
                f"--photometry {wanted} contradicts the table, whose {columns} are in {shown} filters. Leave it out, "
                "or name the columns that it describes, as in --column mag_r=NAME."
            )
        left = relabelled._replace(inputs=without(found.inputs, own), fixed=without(found.fixed, own))
        unused = ", ".join(sorted(own - named.keys()))
        return left, [f"Not read, since they are in {shown} filters and not {wanted}: {unused}"] if unused else []
    candidates = own or BANDS_OF.keys() & found.inputs.keys()
    if any(key not in named or confirms(named[key], found.inputs[key]) for key in candidates) and (own or not theirs):
        return found._replace(labels=found.labels | ({PHOTOMETRY: asked} if asked else {})), []
    relabelled = found._replace(labels={PHOTOMETRY: asked} if asked else {})
    if asked or not (own and theirs) or stated in (ABSENT, SDSS):
        return relabelled, []
    shown = name_of(PHOTOMETRY, stated)
    return relabelled, [f"The table has {shown} filters, but the columns named are read as SDSS's: see --photometry."]


def final_labels(header: Header, labels: InputTerms, inputs: InputTerms) -> InputTerms:
    """Only those that matter, and the Legacy Surveys' row by row."""
    stated = labels.get(PHOTOMETRY, SDSS) if not IN_A_SYSTEM.isdisjoint(inputs) else SDSS
    final = {} if stated == SDSS else {PHOTOMETRY: legacy_by_row(header, inputs) if stated == LEGACY else stated}
    has_aperture = APERTURE in labels and not BANDS_OF.keys().isdisjoint(inputs)
    return final | ({APERTURE: labels[APERTURE]} if has_aperture else {})


def system_note(labels: InputTerms, final: InputTerms, inputs: InputTerms) -> str:
    if PHOTOMETRY in final:
        return f"; filters: {name_of(PHOTOMETRY, final[PHOTOMETRY])}"
    if IN_A_SYSTEM.isdisjoint(inputs):
        return ""
    return "; filters: sdss" + ("" if PHOTOMETRY in labels else ", unless --photometry says otherwise")
