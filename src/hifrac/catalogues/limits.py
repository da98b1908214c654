"""Upper limits on HI that are marked in a flag column or with `<` in the cell, or have a column of another name."""

import math
import re
import shlex
from collections.abc import Iterator

import numpy as np

from hifrac.catalogues.conversions import InputTerms, read_as
from hifrac.catalogues.header import NEARLY_ALL, Header
from hifrac.catalogues.limit_marks import Mark, Marks, Sense, is_limit, subject_and_sense
from hifrac.catalogues.matched import HI_PARTS, markers_in
from hifrac.catalogues.terms import ABSENT, LIMIT_SIGN, Matching, Term, as_bounds, first, formula, labelled, where
from hifrac.errors import HifracError

_BAD, _FEW, _LEAST_LOG_MASS = math.inf, 1 - NEARLY_ALL, 5
# Whether a yes, a no, a blank and any other cell is a limit: by a column's name, and by the option that names it.
_BY_NAME = {Sense.LIMIT: (1, 0, 0, _BAD), Sense.DETECTED: (0, 1, _BAD, _BAD), Sense.UNSTATED: (_BAD, 0, 0, _BAD)}
_BY_OPTION = {"hi_upper_limit": (1, 0, 0, 1), "hi_detected": (0, 1, 1, 0)}
FLAG_INPUTS = tuple(_BY_OPTION)


class UnclearLimitsError(HifracError):
    """A column may mark upper limits, and the user must say how."""

    def __init__(self, name: str, mass_name: str) -> None:
        limit, detected = (shlex.quote(f"{key}={name}") for key in _BY_OPTION)
        super().__init__(
            f"The column {name} may mark the upper limits in {mass_name}, but does not say how. Use --column {limit} "
            f"if it is 1 or true for limits (or, if never that, set at all), "
            f"--column {detected} if it is 0, false or blank for limits, "
            "or --column hi_upper_limit= if it is neither."
        )


def _measured(mass: np.ndarray, verdict: np.ndarray) -> np.ndarray:
    return np.where(verdict == 0, mass, np.where(np.isinf(verdict) & ~np.isnan(mass), np.inf, np.nan))


def _divided(inputs: InputTerms, mass: Term, verdict: Term, mark: str = "<") -> InputTerms:
    """`verdict` is 1 for a limit, 0 for a detection, and bad where a row does not say."""

    def kept(term: Term, words: str) -> Term:
        return labelled(term, f"{mass} {words} marked {mark}".replace("{", "{{").replace("}", "}}"))

    limit = kept(where(mass, verdict, above=0), "where")
    return {
        "log_mhi": kept(formula(_measured, "{}", mass, verdict, spreads=False), "unless"),
        "log_mhi_limit": first(inputs.get("log_mhi_limit", ABSENT), limit),
    }


def _is_bad(verdict: np.ndarray, mass: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(mass), np.isinf(verdict), np.nan)


def _has(header: Header, name: str, mark: Mark) -> bool:
    return header.mostly(Marks(name), mark - 0.5, mark + 0.5, share=0)


def _holds_masses(header: Header, name: str) -> bool:
    cells = header.cells(name)
    return header.mostly(as_bounds(cells) if header.is_text(name) else cells, _LEAST_LOG_MASS, math.inf, _FEW)


def _alike(header: Header, mass_name: str) -> Iterator[tuple[str, str, Sense]]:
    """Each column that is named like a flag or a limit, with its subject and sense."""
    for name in sorted({*header.names} - {mass_name, *markers_in(header.names)}):
        subject, sense = subject_and_sense(name, mass_name)
        if sense and not header.holds_vectors(name):
            yield name, subject, sense


def _verdict_by_name(header: Header, mass: Term) -> Term:
    """From the flag columns whose sense is plain. Failing those, any other stops the run."""
    mass_name, unclear = mass.columns()[0], []
    plain: Term = ABSENT
    if f"l_{mass_name}" in header.names:  # as in journal tables
        return Matching(f"l_{mass_name}", pattern="[<≤]")
    masses = as_bounds(mass) if header.is_text(mass_name) else mass
    for name, subject, sense in _alike(header, mass_name):
        if sense != Sense.UNSTATED and _holds_masses(header, name):
            continue
        if header.mostly(Marks(name), Mark.BLANK - 0.5, Mark.BLANK + 0.5, share=1):
            continue
        has_words = sense == Sense.UNSTATED and _has(header, name, Mark.LIMIT)
        is_vague = sense == Sense.UNSTATED and not has_words
        if is_vague and not subject and not _has(header, name, Mark.YES):
            continue  # A bare `flag` that is never 1 is about something else.
        verdict = formula(is_limit, "{}", Marks(name), *_BY_NAME[sense], spreads=False)
        bad = formula(_is_bad, "{}", verdict, masses, spreads=False)
        if is_vague:
            unclear += [name] if header.has_values(bad, above=0) else []
        elif header.mostly(bad, 0, 2, _FEW, fewest=2) or header.mostly(bad, 0, 2, share=1):
            unclear.append(name)
        else:
            plain = formula(np.maximum, "{}", plain, verdict, spreads=False) or verdict
    if unclear and not plain:
        raise UnclearLimitsError(unclear[0], mass_name)
    return plain


def _verdict_by_option(header: Header, key: str, name: str) -> Term:
    """Where 1 marks the limits, any further codes are kinds of detection."""
    yes, no, blank, other = _BY_OPTION[key]
    other = 0 if _has(header, name, Mark.YES) else other
    return formula(is_limit, "{}", Marks(name), yes, no, blank, other, spreads=False)


def _limit_column(header: Header, mass_name: str) -> Term:
    """One such as `logMHI_lim`, which only its values tell from a flag. A bare `HI_lim` may be a flux."""
    names = [
        name
        for name, subject, sense in _alike(header, mass_name)
        if sense == Sense.LIMIT and re.search("m(hi|ass)|^lo?g", subject) and _holds_masses(header, name)
    ]
    return header.agreed({name: read_as(header, "log_mhi_limit", name) for name in names}) if names else ABSENT


def with_marked_limits(header: Header, inputs: InputTerms, chosen: InputTerms, is_conventional: bool) -> InputTerms:
    """`inputs`, with the masses that another column marks as limits moved to `log_mhi_limit`."""
    inputs = {key: term for key, term in inputs.items() if key not in _BY_OPTION or not term.columns()}
    mass = inputs.get("log_mhi", ABSENT)
    mass_name = next(iter(mass.columns()), "")
    # What `match` wrote is divided already, though the table's old flags are still beside it.
    is_settled = is_conventional or (markers_in(header.names) and mass_name.endswith(HI_PARTS))
    if not is_settled and "log_mhi_limit" not in inputs | chosen and (limit := _limit_column(header, mass_name)):
        inputs["log_mhi_limit"] = limit
    options = [key for key in _BY_OPTION if key in chosen]
    if not mass_name or (is_settled and not options):
        return inputs
    named = (_verdict_by_option(header, key, name) for key in options for name in chosen[key].columns())
    if not (verdict := first(*named) if options else _verdict_by_name(header, mass)):
        return inputs
    if {*inputs.get("log_mhi_limit", ABSENT).columns()} & {*verdict.columns()}:
        del inputs["log_mhi_limit"]  # It holds flags.
    return inputs | _divided(inputs, mass, verdict, "<" if isinstance(verdict, Matching) else f"in {verdict}")


def with_signed_limits(header: Header, inputs: InputTerms) -> InputTerms:
    """Tables typed by hand have `<9.1`, among the masses or in a column of limits."""

    def signs(key: str) -> Term:
        names = inputs.get(key, ABSENT).columns()
        if not names or not header.is_text(names[0]):
            return ABSENT
        signed = Matching(names[0], pattern=LIMIT_SIGN)
        return signed if header.has_values(signed, above=0) else ABSENT

    if signs("log_mhi_limit"):
        inputs = inputs | {"log_mhi_limit": as_bounds(inputs["log_mhi_limit"])}
    if signed := signs("log_mhi"):
        inputs = inputs | _divided(inputs, as_bounds(inputs["log_mhi"]), signed)
    return inputs
