"""What a reading tells its user: what was read, what is missing, and which unread columns might supply it.

Advice may look at the first rows, since it changes no result.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache

from hifrac.catalogues.checks import CountedRows, first_to_hold, passes, typical_value
from hifrac.catalogues.contradictions import contradictions
from hifrac.catalogues.header import Header, simplified
from hifrac.catalogues.quantities import (
    ABSOLUTE_MAGNITUDES,
    MAGNITUDES,
    PHOTOMETRY,
    QUANTITIES,
    Quantity,
    column_option,
)
from hifrac.catalogues.systems import IN_A_SYSTEM, label_in_words
from hifrac.catalogues.terms import (
    CountCondition,
    InputTerms,
    Term,
    ab_magnitude,
    any_row,
    log10,
    meaning_depends_on_cell,
    present,
    within,
)
from hifrac.errors import HifracError, listed
from hifrac.galaxies.bands import BANDS
from hifrac.keywords import keyword
from hifrac.tables import units
from hifrac.tables.source import OpenCatalog, open_catalog

MASSES_KEEP_THEIR_SCALE = (
    "The stellar masses follow their catalogue's own H0 and scale. To apply `h0=` or `mass_scale=` to them, name their "
    f"column with {column_option('log_mstar')}."
)
_LONGEST_FORMULA = 32
_NOT_SUMMARISED = ("_err", "_distance_mpc", "_offset_dex", "is_flow_distance")
_NAMED_AS_NO_MEASUREMENT = re.compile(r"(?i)^(e|l|f|q|n)_|err|ivar|sigma|flag|_unc|^sig|_p(16|84|2p5|97p5)$|^hifrac_")
_NAMED_AS_NO_TOTAL = re.compile(r"(?i)fib|psf|ap(er)?(?![a-z])|(?<![a-z])(mu|sb)|surf|arcsec|lim|sky|zero|nuc|bulge")
_LEAST_USUAL_SHARE = 0.6


def check_needs(source: OpenCatalog, header: Header, inputs: InputTerms, need: Sequence[str]) -> frozenset[str]:
    """Refuse a table that cannot do the job. Return the inputs for `ColumnReading.unseen`."""
    unseen = unseen_inputs(source, inputs)
    if not _lacking(need, inputs.keys() - unseen):
        return unseen
    unseen = unseen_inputs(source, inputs, is_whole_table=True)
    seen = {key: term for key, term in inputs.items() if key not in unseen}
    if not (lacking := _lacking(need, set(seen))):
        return unseen
    found = ", ".join(
        f"{key} from {term.columns()[0]}" for key, term in seen.items() if key in QUANTITIES and term.columns()
    )
    likely = {key: names for key, names in likely_columns(source, header, seen).items() if names}
    runners_up = [name for names in likely.values() for name in names[1:] if name in header.names]
    lines = [
        f"Cannot use {source.label}: it lacks a column that this needs.",
        *([f"Likeliest, if they are what they seem: {as_option(likely)}"] if likely else []),
        f"Found: {found or 'none of our inputs'}.",
        *(f"Missing: {text}." for text in lacking),
        f"Its columns: {listed(list(dict.fromkeys([*runners_up, *header.names])))}.",
    ]
    raise HifracError("\n  ".join(lines))


def unseen_inputs(source: OpenCatalog, inputs: InputTerms, is_whole_table: bool = False) -> frozenset[str]:
    """Return the conditional inputs that none of the first rows has, or none of all the rows."""
    first_rows = CountedRows(source.sample)
    conditional = {
        key: term for key, term in inputs.items() if meaning_depends_on_cell(term) and not key.endswith("_err")
    }
    return frozenset(
        key
        for key, term in conditional.items()
        if not len(first_rows.finite_values(term))
        and _has_other_values(key, term, first_rows)
        and not (is_whole_table and passes(any_row(term), source))
    )


def _has_other_values(key: str, term: Term, rows: CountedRows) -> bool:
    """A blank `z` is still the redshift's column. Any other conditional input counts only once a row has it."""
    return key != "redshift" or bool(len(rows.finite_values(term.cells()[0])))


def _lacking(need: Sequence[str], keys: Collection[str]) -> list[str]:
    """Return what a table with these inputs lacks for each need, in words."""
    has_distance = "redshift" in keys or "distance_mpc" in keys
    has_magnitude = not MAGNITUDES.isdisjoint(keys)
    has_scale = "log_mstar" in keys or not ABSOLUTE_MAGNITUDES.isdisjoint(keys) or (has_distance and has_magnitude)
    is_met = {
        "prediction": has_scale,
        "position": "ra" in keys and "dec" in keys,
        "distance": has_distance,
        "hi": "log_mhi" in keys or "log_mhi_limit" in keys,
    }
    if not (unmet := [name for name in need if not is_met.get(name, True)]):
        return []
    distance = f"a redshift or distance ({column_option('redshift')}, or cz_kms or distance_mpc likewise)"
    magnitude = f"a magnitude ({column_option('mag_r')}, or any band from fuv to w2)"
    missing = " and ".join(text for text, has in ((distance, has_distance), (magnitude, has_magnitude)) if not has)
    words = {
        "prediction": f"{missing}; or else an absolute magnitude ({column_option('absmag_r')}) or a stellar mass "
        f"({column_option('log_mstar')})",
        "position": f"a position ({keyword('columns', {'ra': 'NAME', 'dec': 'NAME'})})",
        "distance": distance,
        "hi": f"HI masses or upper limits ({column_option('log_mhi')}, {column_option('log_mhi_limit')}); "
        "`hifrac match` adds ALFALFA's",
    }
    return [words[name] for name in unmet]


@lru_cache(maxsize=4096)
def _inputs_resembled(name: str) -> frozenset[str]:
    if _NAMED_AS_NO_MEASUREMENT.search(name):
        return frozenset()
    patterns = ((key, quantity.resembles) for key, quantity in QUANTITIES.items() if quantity.resembles)
    return frozenset(key for key, pattern in patterns if re.search(pattern, name, re.IGNORECASE))


def likely_columns(
    source: OpenCatalog, header: Header, inputs: InputTerms, passed_over: Collection[str] = ()
) -> dict[str, list[str]]:
    """Return, for each missing input that an unread column resembles, those that could be it, the likeliest first."""
    taken = {name for term in inputs.values() for name in term.columns()} | {*passed_over}
    unread = [name for name in header.names if name not in taken and not header.is_vector(name)]
    resembled = {key for name in unread for key in _inputs_resembled(name)}
    wanted = [quantity for key, quantity in QUANTITIES.items() if key in resembled and not quantity.is_given_by(inputs)]
    likely: dict[str, list[str]] = {}
    for quantity in wanted:
        with open_catalog(source.sample.replace_schema_metadata()) as first_rows:
            names = (name for name in unread if quantity.name in _inputs_resembled(name))
            offers = sorted(
                filter(None, (_offer(first_rows, header, present(inputs), quantity, name) for name in names))
            )
        offered = {option for earlier in likely.values() for option in earlier}
        likely[quantity.name] = [option for _, option in offers if option not in offered]
    return likely


def _offer(
    rows: OpenCatalog, header: Header, inputs: InputTerms, quantity: Quantity, name: str
) -> tuple[float, str] | None:
    """Return a column's rank and how to name it, or None unless its values suit the quantity and the other columns."""
    option, term = name, header.read_as(quantity.name, name)
    if units.is_blank(header.unit(name)):
        is_linear_rate = quantity.name == "log_sfr" and not re.search("(?i)log|lg", name)
        if is_linear_rate and passes(CountCondition(term, 0, share=1), rows):
            option, term = f"{name} [Msun/yr]", log10(term)
        if quantity.name in MAGNITUDES and name.lower().startswith("flux"):
            option, term = f"{name} [nanomaggy]", ab_magnitude(term)
    if not passes(CountCondition(term, *(quantity.usual or quantity.possible), _LEAST_USUAL_SHARE), rows):
        return None

    def is_contradictory(terms: InputTerms) -> bool:
        return first_to_hold(list(contradictions(terms, len(rows.sample) > 1)), rows) is not None

    if is_contradictory(inputs | {quantity.name: term}) and not is_contradictory(inputs):
        return None
    if quantity.name in MAGNITUDES:  # The brightest of several apertures is the nearest to a total.
        return typical_value(term, rows), option
    return -SequenceMatcher(None, simplified(name), simplified(quantity.name)).ratio(), option


def as_option(likely: dict[str, list[str]]) -> str:
    """Return the option that reads each input from its likeliest column."""
    return keyword("columns", {key: names[0] for key, names in likely.items()})


def rivals_of_bare_bands(header: Header, inputs: InputTerms) -> Iterator[InputTerms]:
    """A lone letter has other meanings, so it must agree with each column that is named more like that magnitude."""
    for key in sorted(MAGNITUDES & inputs.keys()):
        if [f"mag_{simplified(name)}" for name in inputs[key].columns()[:1]] != [key]:
            continue
        for name in sorted(name for name in header.names if key in _inputs_resembled(name)):
            if not _NAMED_AS_NO_TOTAL.search(name) and not header.is_vector(name):
                yield {key: within(header.read_as(key, name), *(QUANTITIES[key].usual or ()))}


def diameter_without_unit(name: str) -> str:
    """Return the note for a diameter that is left unread."""
    option = column_option("d25", f"{name} [arcmin]")
    return f"Not read, since it could be in arcmin, arcsec or kpc: {name}. Declare which, as in {option}"


def summary(
    inputs: InputTerms,
    titles: Collection[str],
    by_conventions: Collection[str],
    stated: InputTerms,
    settings: InputTerms,
) -> str:
    """Return a reading in a line or two. What a known catalogue fixes is only listed, and the rest is spelt out."""
    values = {key: term for key, term in inputs.items() if not key.endswith(_NOT_SUMMARISED)}
    parts = _with_bands_together((key, _briefly(term)) for key, term in values.items() if key not in by_conventions)
    if fixed := _with_bands_together((key, "") for key in values if key in by_conventions):
        parts.insert(0, f"{' and '.join(titles)} conventions for {', '.join(fixed)}")
    if n_errors := sum(key.endswith("_err") for key in inputs):
        parts.append(f"{n_errors} with errors")
    if not IN_A_SYSTEM.isdisjoint(inputs):
        filters = label_in_words(PHOTOMETRY, settings[PHOTOMETRY]) if PHOTOMETRY in settings else "sdss"
        parts.append(f"filters: {filters}" + ("" if PHOTOMETRY in stated else ", unless `photometry=` says otherwise"))
    return f"Columns: {'; '.join(parts)}{assumed_extinction(inputs)}"


def assumed_extinction(keys: Collection[str]) -> str:
    """Return the end of a summary, which says where the extinction comes from if the table gives none."""
    if MAGNITUDES.isdisjoint(keys) or any(key.startswith(("ext_", "ebv")) for key in keys):
        return ""
    if "ra" in keys and "dec" in keys:
        return "; Galactic extinction from the dust map"
    return "; no extinction column or position: assuming a typical E(B-V), with wider intervals"


def _briefly(term: Term) -> str:
    if len(text := str(term)) <= _LONGEST_FORMULA:
        return text
    names = list(dict.fromkeys(term.columns()))
    return f"from {', '.join(names[:3])}" + (", …" if len(names) > 3 else "")


def _with_bands_together(formulas: Iterable[tuple[str, str]]) -> list[str]:
    """Return `mag_g = gmag` and `mag_r = rmag` as `mag_{g,r} = *mag`, and any other input as it is."""
    groups = defaultdict(list)
    for key, text in formulas:
        family, _, band = key.rpartition("_")
        if family in ("mag", "ext", "total_mag") and band in BANDS:
            groups[family, re.sub(rf"(?i)(?<![a-z]){band}(?=mag|[^a-z]|$)", "*", text)].append((key, text, band))
        else:
            groups[key, text].append((key, text, ""))
    parts = []
    for (family, starred), members in groups.items():
        key, text, _ = members[0]
        if len(members) > 1:
            key, text = f"{family}_{{{','.join(band for *_, band in members)}}}", starred
        is_own_name = text in ("", key, f"{family}_*")
        parts.append(key if is_own_name else f"{key} {text}" if text.startswith("from ") else f"{key} = {text}")
    return parts
