"""Decide once what a catalogue's columns mean, and then read any of its batches that way."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from hifrac.catalogues.agreement import contradiction
from hifrac.catalogues.checks import problem_with
from hifrac.catalogues.choices import (
    checked_h0,
    chosen_inputs,
    chosen_system,
    confirms,
    errors_beside,
    mass_offset_dex,
    model_settings,
    overridden,
    their_column,
    with_units_declared,
)
from hifrac.catalogues.conversions import InputTerms, at_our_h0, present, with_logarithmic_errors
from hifrac.catalogues.derived import with_derived
from hifrac.catalogues.differences import distance_conflict
from hifrac.catalogues.header import Header
from hifrac.catalogues.known.nsa import assumed_h0
from hifrac.catalogues.limits import UnclearLimitsError, with_marked_limits, with_signed_limits
from hifrac.catalogues.matched import markers_in
from hifrac.catalogues.needs import check_needs
from hifrac.catalogues.options import NO_OPTIONS, ReadingOptions
from hifrac.catalogues.plain_shapes import unread_diameters
from hifrac.catalogues.quantities import (
    APERTURE,
    DISTANCE_CONFLICT,
    HI_INPUTS,
    HI_IS_PLACED,
    INPUTS,
    MAGNITUDES,
    PHOTOMETRY,
)
from hifrac.catalogues.recognition import ATLAS, Recognised, recognise
from hifrac.catalogues.scales import on_customary_scales
from hifrac.catalogues.suggestions import as_options, likely_columns, rivals_of_bare_bands
from hifrac.catalogues.summary import summarised
from hifrac.catalogues.system_choice import final_labels, in_system, revealed_system, system_note
from hifrac.catalogues.systems import filters_of, name_of
from hifrac.catalogues.terms import ABSENT, Cache, Constant, Term
from hifrac.catalogues.votes import decided_by_all_rows
from hifrac.errors import HifracError
from hifrac.progress import notes
from hifrac.tables import units
from hifrac.tables.source import OpenCatalog

Columns = dict[str, np.ndarray]
RAW_PREFIX = "column:"


@dataclass(frozen=True)
class ColumnReading:
    """How each input comes from a table's columns."""

    terms: tuple[tuple[str, Term], ...]
    surveys: tuple[str, ...] = ()
    remarks: tuple[str, ...] = field(default=(), compare=False)  # for the user, once

    @property
    def names(self) -> frozenset[str]:
        return frozenset(key for key, _ in self.terms)

    @property
    def source_columns(self) -> list[str]:
        """The table's columns that `apply` looks at."""
        return list(dict.fromkeys(name for _, term in self.terms for name in term.columns()))

    def apply(self, rows: pa.Table | pa.RecordBatch) -> Columns:
        """float64 arrays, which may be read-only views: NaN is absent, and +inf is a bad cell."""
        cache: Cache = {}
        return {key: term.evaluate(rows, cache) for key, term in self.terms}

    def describe(self) -> str:
        """How each input is read, in full, for the provenance."""
        values = {key: _in_words(key, term) for key, term in self.terms if not key.endswith(("_err", HI_IS_PLACED))}
        errors = {name: None for key, term in self.terms if key.endswith("_err") for name in term.columns()[:1]}
        parts = [f"{survey} conventions" for survey in self.surveys]
        parts += [key if text == key else f"{key} = {text}" for key, text in values.items()]
        if errors:
            parts.append(f"errors from {', '.join(errors)}")
        return "; ".join(parts) + _assumed_extinction(self.names)

    def announce(self) -> None:
        for remark in self.remarks:
            notes.info("%s", remark)


def _in_words(key: str, term: Term) -> str:
    return name_of(key, term) if key in (PHOTOMETRY, APERTURE) else str(term)


def _assumed_extinction(keys: Collection[str]) -> str:
    is_assumed = MAGNITUDES.intersection(keys) and not any(key.startswith(("ext_", "ebv")) for key in keys)
    if not is_assumed:
        return ""
    if "ra" in keys and "dec" in keys:
        return "; Galactic extinction from the dust map"
    return "; no extinction column or position: assuming a typical E(B-V), with wider intervals"


def _rescaled(header: Header, key: str, term: Term, h0: float | None, offset_dex: float) -> Term:
    if h0 is not None and not any(units.without_little_h(header.unit(name))[1] for name in term.columns()):
        term = at_our_h0(key, term, h0)
    return term + offset_dex if key == "log_mstar" else term


def _with_limits(
    header: Header, inputs: InputTerms, found: Recognised, chosen: InputTerms, wants_hi: bool
) -> InputTerms:
    """With the upper limits told from the masses, and then without whichever the user has switched off."""
    switched_off = chosen.keys() - present(chosen).keys()
    if "log_mhi" in switched_off and "log_mhi" in found.inputs:
        inputs = inputs | {"log_mhi": found.inputs["log_mhi"]}
    is_conventional = "log_mhi" in found.fixed and not chosen.get("log_mhi")
    try:
        inputs = with_marked_limits(header, inputs, chosen, is_conventional)
    except UnclearLimitsError:
        if wants_hi and "log_mhi" not in switched_off:
            raise
        inputs = {key: term for key, term in inputs.items() if key != "log_mhi"}
    if "log_mhi_limit" not in switched_off:
        inputs = with_signed_limits(header, inputs)
    return {key: term for key, term in inputs.items() if key not in switched_off}


def _usable_inputs(
    header: Header, found: Recognised, chosen: InputTerms, options: ReadingOptions, wants_hi: bool
) -> InputTerms:
    """The user's columns and the recognised ones, each checked by itself and put on our scale."""
    h0 = None if (h0 := options.get("h0")) is None else checked_h0(h0)
    offset_dex = 0 if (scale := options.get("mass_scale")) is None else mass_offset_dex(scale)
    candidates = present(errors_beside(header, chosen) | overridden(found.inputs, chosen) | chosen)
    candidates = with_logarithmic_errors(header, candidates)
    candidates = _with_limits(header, candidates, found, chosen, wants_hi)
    inputs = {}
    for key, term in candidates.items():
        if problem := problem_with(header, key, candidates):
            if key in chosen or not (key.endswith("_err") or (key in HI_INPUTS and not wants_hi)):
                raise HifracError(problem)
        elif key in chosen or key not in found.fixed:
            own_h0 = assumed_h0(term.columns()[0]) if ATLAS in found.surveys and term.columns() else None
            inputs[key] = _rescaled(header, key, term, h0 or own_h0, offset_dex)
        else:
            inputs[key] = term
    return inputs


def _unused(header: Header, inputs: InputTerms, johnson: list[str], wants_hi: bool) -> Iterator[str]:
    yield from unread_diameters(header, inputs)
    likely = likely_columns(header, inputs, johnson)
    if likely := {key: names for key, names in likely.items() if wants_hi or key not in HI_INPUTS}:
        yield f"Not read, but perhaps of use: {as_options(likely)}"


def _reading(
    label: str, header: Header, options: ReadingOptions, raw: Sequence[str], need: Sequence[str]
) -> ColumnReading:
    columns, wants_hi = with_units_declared(header, options.get("columns") or {}), bool({"hi", "optional hi"} & {*need})
    chosen = named = chosen_inputs(header, columns)
    settings, asked = (
        model_settings(options),
        chosen_system(options.get("photometry")) or revealed_system(header, named),
    )
    found, warnings = in_system(recognise(header, asked), named, asked)
    is_rescaled = options.get("h0") is not None or options.get("mass_scale") is not None
    if found.surveys and not is_rescaled:
        # Naming the column that a survey's conventions read anyway must not switch off their conversions.
        chosen = {key: term for key, term in named.items() if not confirms(term, found.fixed.get(key))}
    inputs = _usable_inputs(header, found, chosen, options, wants_hi)
    unsettled = [key for key in inputs if key in chosen or key not in found.fixed]
    inputs = on_customary_scales(header, inputs, unsettled, filters_of(found.labels))
    conventional = {key for survey in found.surveys.values() for key in survey} - chosen.keys()
    settled = conventional | named.keys()
    if problem := contradiction(header, inputs, [*found.rivals, *rivals_of_bare_bands(header, inputs)], settled):
        raise HifracError(problem)
    is_distance_trusted = settled & inputs.keys() & {"distance_mpc", "distance_modulus"}
    row_checks = {} if is_distance_trusted else present({DISTANCE_CONFLICT: distance_conflict(inputs)})
    inputs = with_derived(inputs)
    inputs = {key: inputs[key] for key in INPUTS if key in inputs and key.removesuffix("_err") in inputs}
    check_needs(label, header, inputs, need)
    labels = final_labels(header, found.labels, inputs)
    for name in raw:
        inputs[RAW_PREFIX + name] = header.cells(*their_column(header, name, f"The model needs {name}"))
    summary = summarised(inputs, found.surveys, conventional) + system_note(found.labels, labels, inputs)
    remarks = [f"Columns: {summary}{_assumed_extinction(inputs)}", *warnings]
    if is_rescaled and "log_mstar" in found.fixed and "log_mstar" not in chosen:
        remarks.append(
            "The stellar masses follow their catalogue's own H0 and scale. "
            "To apply --h0 or --mass-scale to them, name their column with --column log_mstar=NAME."
        )
    if "prediction" in need:
        # A survey's masses follow its own distances, so no other is offered.
        passed_over = {"distance_mpc": ABSENT} if {"redshift", "log_mstar"} <= conventional else {}
        remarks += _unused(header, passed_over | named | inputs, found.johnson, wants_hi)
    if wants_hi and markers_in(header.names):
        settings |= {HI_IS_PLACED: Constant(1)}
    terms = inputs | labels | settings | row_checks
    return ColumnReading(tuple(terms.items()), tuple(found.surveys), tuple(remarks))


def read_columns(
    source: OpenCatalog,
    options: ReadingOptions = NO_OPTIONS,
    *,
    raw: Sequence[str] = (),
    need: Sequence[str] = ("prediction",),
) -> ColumnReading:
    """Work out how to read `source`, or say what is wrong with it.

    `raw` columns come back as they are, under "column:NAME". `need` holds any of "prediction", "position",
    "distance", "hi" and "optional hi". Without either of the last two, HI columns that cannot be read are passed over.
    """
    purpose = repr(dict(options) | {"columns": dict(options.get("columns") or {})}), tuple(raw), tuple(need)
    return decided_by_all_rows(
        source, lambda votes: _reading(source.label, Header(source, votes), options, raw, need), purpose
    )


def without_hi(columns: Columns) -> Columns:
    return {name: values for name, values in columns.items() if name not in HI_INPUTS}
