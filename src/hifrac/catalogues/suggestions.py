"""Columns that we did not read and that look like an input that is missing, as options to paste."""

import re
import shlex
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from functools import cache, lru_cache
from typing import NamedTuple

from hifrac.catalogues.agreement import contradiction
from hifrac.catalogues.conversions import InputTerms, present, read_as
from hifrac.catalogues.header import Header, simplified
from hifrac.catalogues.quantities import MAGNITUDES, QUANTITIES, Quantity
from hifrac.catalogues.terms import log10, magnitude
from hifrac.tables import units

_NO_MEASUREMENT = re.compile(r"(?i)^(e|l|f|q|n)_|err|ivar|sigma|flag|_unc|^sig|_p(16|84|2p5|97p5)$|^hifrac_")
_NO_TOTAL = re.compile(r"(?i)fib|psf|ap(er)?(?![a-z])|(?<![a-z])(mu|sb)|surf|arcsec|lim|sky|zero|nuc|bulge")
_LEAST_SHARE = 0.6


class _Offer(NamedTuple):
    rank: float
    option: str  # how `--column` should name the column


@lru_cache(maxsize=4096)
def _resembled(name: str) -> frozenset[str]:
    return frozenset(
        key for key, q in QUANTITIES.items() if q.resembles and re.search(q.resembles, name, re.IGNORECASE)
    )


def _offer(header: Header, inputs: InputTerms, quantity: Quantity, name: str) -> _Offer | None:
    """None unless the values suit the quantity, and agree with the rest of the table."""
    if header.holds_vectors(name):
        return None
    option, term = name, read_as(header, quantity.name, name)
    values = header.votes.first_values(term)
    is_linear_rate = quantity.name == "log_sfr" and not re.search("(?i)log|lg", name) and (values > 0).all()
    if is_linear_rate and units.is_blank(header.unit(name)):
        option, term = f"{name} [Msun/yr]", log10(term)
    if quantity.name in MAGNITUDES and name.lower().startswith("flux") and units.is_blank(header.unit(name)):
        option, term = f"{name} [nanomaggy]", magnitude(term)
    if not header.mostly(term, *(quantity.usual or quantity.possible), _LEAST_SHARE):
        return None
    if contradiction(header, inputs | {quantity.name: term}) and not contradiction(header, inputs):
        return None
    if quantity.name in MAGNITUDES:  # The brightest of several apertures is the nearest to a total.
        return _Offer(header.votes.typical(term), option)
    return _Offer(-SequenceMatcher(None, simplified(name), simplified(quantity.name)).ratio(), option)


def _candidates(header: Header, inputs: InputTerms, passed_over: Collection[str]) -> Iterator[tuple[str, list[str]]]:
    taken = {name for term in inputs.values() for name in term.columns()} | {*passed_over}
    names = [name for name in header.names if name not in taken and not _NO_MEASUREMENT.search(name)]
    first_rows = cache(header.of_first_rows)
    resembled = {key for name in names for key in _resembled(name)}
    for quantity in QUANTITIES.values():
        if quantity.name in resembled and not quantity.is_given_by(inputs):
            alike = (name for name in names if quantity.name in _resembled(name))
            offers = (_offer(first_rows(), present(inputs), quantity, name) for name in alike)
            yield quantity.name, [offer.option for offer in sorted(filter(None, offers))]


def likely_columns(header: Header, inputs: InputTerms, passed_over: Collection[str] = ()) -> dict[str, list[str]]:
    """For each input that is missing, the columns that could be it, likeliest first. None is offered twice."""
    found: dict[str, list[str]] = {}
    for key, options in _candidates(header, inputs, passed_over):
        offered = {option for earlier in found.values() for option in earlier}
        if options := [option for option in options if option not in offered]:
            found[key] = options
    return found


def rivals_of_bare_bands(header: Header, inputs: InputTerms) -> Iterator[InputTerms]:
    """A lone letter has other meanings, so it must agree with each column that is named more like that magnitude."""
    for key in sorted(MAGNITUDES & inputs.keys()):
        quantity = QUANTITIES[key]
        if not quantity.resembles or [f"mag_{simplified(name)}" for name in inputs[key].columns()] != [key]:
            continue
        for name in sorted(name for name in header.names if key in _resembled(name)):
            if not (_NO_MEASUREMENT.search(name) or _NO_TOTAL.search(name)):
                term = read_as(header, key, name)
                if header.mostly(term, *(quantity.usual or quantity.possible), _LEAST_SHARE):
                    yield {key: term}


def as_options(columns: dict[str, list[str]]) -> str:
    """The likeliest column for each input."""
    return " ".join(f"--column {shlex.quote(f'{key}={names[0]}')}" for key, names in columns.items())
