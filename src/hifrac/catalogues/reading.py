"""Decide once what a table's columns mean, and then read any of its batches that way.

One rule holds throughout. A column's meaning comes from the header and the options. A row's own cell may choose only
between ranges that cannot overlap, as when `z` is 0.03 or 16.2. The other rows may stop the run, and never change a
meaning. So `read_columns` has three steps, of which only the first shapes any result:

1. `interpret` sees the header and no rows. It gives a term for each input, and the reasons that there could be to stop.
2. `checks.first_to_hold` counts the rows, and stops the run if one of those reasons holds.
3. `advice` refuses a table that lacks what is needed, and writes the notes for the user.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hifrac.catalogues import advice
from hifrac.catalogues.boundary import to_measurements
from hifrac.catalogues.checks import Stop, column_checks, first_to_hold
from hifrac.catalogues.choices import (
    confirms,
    entries_in_file,
    errors_beside,
    in_users_system,
    named_inputs,
    not_replaced,
    system_of_named,
)
from hifrac.catalogues.contradictions import contradictions, distance_conflict
from hifrac.catalogues.conventions import Conventions, known_catalogues, known_name, labels_of, read_conventions_file
from hifrac.catalogues.header import Header, at_our_h0, our_name, with_logarithmic_errors
from hifrac.catalogues.hi_columns import markers_in, separate_limits
from hifrac.catalogues.irregular import is_atlas_column_at_h_1
from hifrac.catalogues.magnitudes import on_customary_scales
from hifrac.catalogues.options import (
    NO_OPTIONS,
    ReadingOptions,
    checked_evolution,
    checked_h0,
    checked_system,
    mass_offset_dex,
)
from hifrac.catalogues.plain_names import diameters_without_unit, stops_for_diameters
from hifrac.catalogues.quantities import (
    APERTURE,
    DISTANCE_CONFLICT,
    EVOLUTION,
    HI_INPUTS,
    HI_IS_PLACED,
    INPUTS,
    NO_ENVIRONMENT,
    PHOTOMETRY,
    with_equivalents_merged,
)
from hifrac.catalogues.recognition import Recognised, catalogues_in, hints_of_catalogues, recognise
from hifrac.catalogues.systems import filters_of, label_in_words, labels_for_rows, system
from hifrac.catalogues.terms import (
    ABSENT,
    Constant,
    InputTerms,
    ParsedCells,
    Term,
    is_conditional,
    is_unreadable,
    present,
)
from hifrac.errors import HifracError
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX, Measurements
from hifrac.progress import notes
from hifrac.tables import units
from hifrac.tables.source import OpenCatalog

_MOST_REMEMBERED = 32


@dataclass(frozen=True)
class ColumnReading:
    """How each input comes from a table's columns. It can be pickled, and applied to any of the table's rows."""

    terms: tuple[tuple[str, Term], ...]
    surveys: tuple[str, ...] = ()  # the titles of the catalogues that were recognised
    remarks: tuple[str, ...] = field(default=(), compare=False)  # for the user, once
    unseen: frozenset[str] = field(default=frozenset(), compare=False)  # conditional inputs that the first rows lack

    @property
    def names(self) -> frozenset[str]:
        """The inputs and settings that `apply` gives."""
        return frozenset(key for key, _ in self.terms)

    @property
    def source_columns(self) -> list[str]:
        """The table's columns that `apply` looks at."""
        return list(dict.fromkeys(name for _, term in self.terms for name in term.columns()))

    def apply(self, rows: pa.Table | pa.RecordBatch) -> dict[str, np.ndarray]:
        """Return each input as float64, perhaps a read-only view, in which NaN is absent and +inf is a bad cell."""
        parsed: ParsedCells = {}
        return {key: term.evaluate(rows, parsed) for key, term in self.terms}

    def measurements(self, rows: pa.Table | pa.RecordBatch) -> Measurements:
        """Return the typed record of these rows, which is all that the science sees of a table."""
        return to_measurements(self.apply(rows))

    def describe(self) -> str:
        """Return how each input is read, in full, for an output's provenance."""
        parts = [f"{survey} conventions" for survey in self.surveys]
        for key, term in self.terms:
            text = label_in_words(key, term) if key in (PHOTOMETRY, APERTURE) else str(term)
            if not key.endswith(("_err", HI_IS_PLACED)):
                parts.append(
                    key if text == key else f"{key} = {text}" + " in any row where it fits" * (key in self.unseen)
                )
        errors = {name: None for key, term in self.terms if key.endswith("_err") for name in term.columns()[:1]}
        if errors:
            parts.append(f"errors from {', '.join(errors)}")
        return "; ".join(parts) + advice.assumed_extinction(self.names - self.unseen)

    def announce(self) -> None:
        """Log the notes on how the table was read."""
        for remark in self.remarks:
            notes.info("%s", remark)


class Interpretation(NamedTuple):
    """All that follows from a table's header and the options."""

    header: Header
    recognised: Recognised
    named: InputTerms  # what the user named or switched off
    inputs: InputTerms
    settings: InputTerms  # the labels, the options that pass to the model, and each row's check of its distance
    stops: list[Stop]
    remarks: list[str]

    @property
    def titles(self) -> tuple[str, ...]:
        """The titles of the catalogues that were recognised."""
        return tuple(known_catalogues()[name]["title"] for name in self.recognised.catalogues)

    @property
    def by_conventions(self) -> set[str]:
        """The inputs that are read as a recognised catalogue's conventions say."""
        supplied = {key: term for layer in reversed(self.recognised.catalogues.values()) for key, term in layer.items()}
        return {key for key, term in supplied.items() if key not in self.named or confirms(self.named[key], term)}


# Each kind of table is interpreted once, since that takes longer than predicting for one galaxy.
_remembered: dict[tuple, tuple[Interpretation, dict[frozenset[str], ColumnReading]]] = {}


def read_columns(
    source: OpenCatalog,
    options: ReadingOptions = NO_OPTIONS,
    *,
    raw: Sequence[str] = (),
    need: Sequence[str] = ("prediction",),
) -> ColumnReading:
    """Return how to read `source`, or raise an error that says what is wrong with it.

    `raw` columns are read as they stand, under "column:NAME". `need` holds any of "prediction", "position",
    "distance", "hi" and "optional hi". Without either of the last two, no HI column stops the run.
    """
    file = users_file(options)
    has_several_rows = len(source.sample) > 1
    spelt_out = repr([sorted(options.items()), dict(options.get("columns") or {}), file])
    key = source.schema.serialize().to_pybytes(), spelt_out, tuple(raw), tuple(need), has_several_rows
    if (remembered := _remembered.get(key)) is None:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        remembered = _remembered[key] = interpret(source.schema, options, file, raw, need, has_several_rows), {}
    meaning, readings = remembered

    if problem := first_to_hold(meaning.stops, source):
        raise HifracError(problem)
    unseen = advice.check_needs(source, meaning.header, meaning.inputs, need)
    if unseen in readings:
        return readings[unseen]
    seen = {key: term for key, term in meaning.inputs.items() if key.removesuffix("_err") not in unseen}
    summary = advice.summary(seen, meaning.titles, meaning.by_conventions, meaning.recognised.labels, meaning.settings)
    offers = unread_columns(source, meaning, seen, need) if "prediction" in need else {}
    remarks = [summary, *meaning.remarks]
    if offered := {key: names for key, names in offers.items() if names}:
        remarks.append(f"Not read, but perhaps of use: {advice.as_option(offered)}")
    reading = ColumnReading(tuple((meaning.inputs | meaning.settings).items()), meaning.titles, tuple(remarks), unseen)
    if not offers:  # Otherwise the notes depend on this table's first rows.
        readings[unseen] = reading
    return reading


def unread_columns(
    source: OpenCatalog, meaning: Interpretation, seen: InputTerms, need: Sequence[str]
) -> dict[str, list[str]]:
    """Return, for each missing input that some unread column resembles, those whose first values suit it."""
    # A survey's masses follow its own distances, so no other is offered.
    passed_over = {"distance_mpc": ABSENT} if {"redshift", "log_mstar"} <= meaning.by_conventions else {}
    inputs = passed_over | meaning.named | seen
    likely = advice.likely_columns(source, meaning.header, inputs, meaning.recognised.johnson_columns)
    return {key: names for key, names in likely.items() if _wants_hi(need) or key not in HI_INPUTS}


def users_file(options: ReadingOptions) -> Conventions | None:
    """Return the file that `conventions=` names, unless that is a catalogue which we know."""
    given = options.get("conventions")
    return None if given is None or known_name(given) else read_conventions_file(given)


def _wants_hi(need: Sequence[str]) -> bool:
    return "hi" in need or "optional hi" in need


def interpret(
    schema: pa.Schema,
    options: ReadingOptions,
    file: Conventions | None,
    raw: Sequence[str] = (),
    need: Sequence[str] = (),
    has_several_rows: bool = True,
) -> Interpretation:
    """Return what a header and the options mean. `has_several_rows` only sets how many rows can stop the run."""
    options = with_defaults_from(file, options)
    header, recognised, named, detailed, remarks = _recognise_with_choices(schema, options, file)
    is_rescaled = options.get("h0") is not None or options.get("mass_scale") is not None
    chosen = named
    if recognised.catalogues and not is_rescaled:
        # Naming the column that a catalogue's conventions read anyway must not switch off their conversions.
        chosen = {k: t for k, t in named.items() if k in detailed or not confirms(t, recognised.on_our_scale.get(k))}

    errors = errors_beside(header, {key: term for key, term in chosen.items() if key not in detailed})
    inputs = with_logarithmic_errors(header, present(errors | not_replaced(recognised.inputs, chosen) | chosen))
    inputs, flag_stops = _with_limits_separated(header, inputs, recognised, chosen, _wants_hi(need))
    # Where `z` is a redshift or a magnitude row by row, the magnitude needs no check, and would cost a whole pass.
    unchecked = {"mag_z"} if _z_has_two_meanings(inputs) else set()
    inputs, stops = _checked_columns(header, inputs, chosen, unchecked, _wants_hi(need), has_several_rows)
    stops = [*flag_stops, *stops]

    to_rescale = [key for key in inputs if key in chosen or key not in recognised.on_our_scale]
    inputs |= {key: _on_our_scale(header, key, inputs[key], options, recognised) for key in to_rescale}
    to_convert = [key for key in to_rescale if key not in detailed]
    are_all_ab = file is not None and file.get("magnitudes") == "AB"
    inputs, scale_stops = on_customary_scales(header, inputs, to_convert, filters_of(recognised.labels), are_all_ab)
    trusted = {key for layer in recognised.catalogues.values() for key in layer} | named.keys() | unchecked
    rivals = [*recognised.plain_layers, *advice.rivals_of_bare_bands(header, inputs)]
    stops += [*scale_stops, *contradictions(inputs, has_several_rows, rivals, trusted)]
    if "prediction" in need:
        diameters = diameters_without_unit(header, named | inputs)
        stops += stops_for_diameters(header, inputs, diameters)
        remarks += map(advice.diameter_without_unit, diameters)
    if is_rescaled and "log_mstar" in recognised.on_our_scale and "log_mstar" not in chosen:
        remarks.append(advice.MASSES_KEEP_THEIR_SCALE)

    is_distance_trusted = trusted & inputs.keys() & {"distance_mpc", "distance_modulus"}
    row_check = {} if is_distance_trusted else present({DISTANCE_CONFLICT: distance_conflict(inputs)})
    inputs = with_equivalents_merged(inputs)
    inputs = {key: inputs[key] for key in INPUTS if key in inputs and key.removesuffix("_err") in inputs}
    labels = labels_for_rows(header, recognised.labels, inputs)
    for name in raw:
        inputs[EXTRA_COLUMN_PREFIX + name] = header.cells(*header.named_by_user(name, f"The model needs {name}"))
    settings = labels | _model_settings(options, is_matched=_wants_hi(need) and bool(markers_in(header.names)))
    return Interpretation(header, recognised, named, inputs, settings | row_check, stops, remarks)


def with_defaults_from(file: Conventions | None, options: ReadingOptions) -> ReadingOptions:
    """Return the options, with the H0, mass scale and system of a user's file wherever they give none."""
    merged = options.copy()
    if file is not None:
        if merged.get("h0") is None:
            merged["h0"] = file.get("h0")
        if merged.get("mass_scale") is None and not file.get("keep_gas_fractions"):
            merged["mass_scale"] = file.get("mass_scale")
        merged["photometry"] = merged.get("photometry") or file.get("photometry")
    return merged


def _recognise_with_choices(
    schema: pa.Schema, options: ReadingOptions, file: Conventions | None
) -> tuple[Header, Recognised, InputTerms, InputTerms, list[str]]:
    """Return the header, its recognition, all that the user named, those of them that a file details, and any notes."""
    columns = dict(options.get("columns") or {})
    asked_for = known_name(options.get("conventions") or "")

    def recognise_with(columns: dict[str, str]) -> tuple[Header, Recognised, InputTerms, InputTerms, list[str]]:
        header = Header(schema)
        overruled = {our_name(str(key)) for key in columns}
        in_file = entries_in_file(header, file).terms if file else {}
        detailed = {
            key: term for key, term in in_file.items() if key in INPUTS and key.removesuffix("_err") not in overruled
        }
        named = detailed | named_inputs(header, columns)
        photometry = checked_system(options.get("photometry") or ("sdss" if asked_for == "sdss" else None))
        asked = system(photometry) if photometry else system_of_named(header, named)
        names = file["based_on"] if file and "based_on" in file else catalogues_in(header)
        names = [*dict.fromkeys([*filter(None, [asked_for]), *names])]
        recognised, remarks = in_users_system(recognise(header, names, asked), named, asked)
        if asked_for not in (None, "sdss", *recognised.catalogues):
            raise HifracError(f"The table has none of the columns of {known_catalogues()[str(asked_for)]['title']}.")
        if file:
            own_labels = {key: term for key, term in (labels_of(file) | in_file).items() if key == APERTURE}
            recognised = recognised._replace(labels=recognised.labels | own_labels)
        return header, recognised, named, detailed, remarks + hints_of_catalogues(header, names)

    if file is None:
        return recognise_with(columns)

    # An entry that only names the column which would be read anyway changes nothing. So a file that `hifrac columns`
    # wrote reads its table just as before, until it is edited.
    entries = entries_in_file(Header(schema), file)
    overruled = {our_name(str(key)) for key in columns}
    columns = {key: name for key, name in entries.trusted.items() if our_name(key) not in overruled} | columns
    waiting = {key: name for key, name in entries.names.items() if our_name(key) not in overruled}
    while True:
        result = _, recognised, named, _, _ = recognise_with(columns)
        read_anyway = not_replaced(recognised.inputs, named)
        changes = {
            k: name for k, name in waiting.items() if name not in read_anyway.get(our_name(k), ABSENT).columns()[:1]
        }
        if not changes:
            return result
        columns = changes | columns
        waiting = {key: name for key, name in waiting.items() if key not in changes}


def _with_limits_separated(
    header: Header, inputs: InputTerms, recognised: Recognised, chosen: InputTerms, wants_hi: bool
) -> tuple[InputTerms, list[Stop]]:
    """Return the inputs with upper limits told from masses, and only then without whichever the user switched off."""
    switched_off = chosen.keys() - present(chosen).keys()
    if "log_mhi" in switched_off and "log_mhi" in recognised.inputs:
        inputs = inputs | {"log_mhi": recognised.inputs["log_mhi"]}
    follows_conventions = "log_mhi" in recognised.on_our_scale and not chosen.get("log_mhi")
    inputs, stops = separate_limits(header, inputs, chosen, follows_conventions, wants_hi)
    kept = {key: term for key, term in present(inputs).items() if key not in switched_off}
    return kept, stops if wants_hi and "log_mhi" not in switched_off else []


def _z_has_two_meanings(inputs: InputTerms) -> bool:
    magnitude = inputs.get("mag_z", ABSENT)
    return is_conditional(magnitude) and magnitude.columns()[0] in inputs.get("redshift", ABSENT).columns()


def _checked_columns(
    header: Header, inputs: InputTerms, chosen: InputTerms, unchecked: set[str], wants_hi: bool, has_several_rows: bool
) -> tuple[InputTerms, list[Stop]]:
    """Return the inputs, and the stops for each by itself. An error, or HI that is not wanted, never stops the run."""
    kept: InputTerms = {}
    stops: list[Stop] = []
    for key, term in inputs.items():
        is_optional = key not in chosen and (key.endswith("_err") or (key in HI_INPUTS and not wants_hi))
        if not is_optional and key not in unchecked:
            stops += column_checks(header, key, term, has_several_rows)
        if not (is_optional and is_unreadable(term)):
            kept[key] = term
    return kept, stops


def _on_our_scale(header: Header, key: str, term: Term, options: ReadingOptions, recognised: Recognised) -> Term:
    """Return an input for H0 = 70 and MPA-JHU's masses. A unit such as Mpc/h has seen to the first already."""
    h0 = options.get("h0")
    if h0 is None and "nsa" in recognised.catalogues and any(map(is_atlas_column_at_h_1, term.columns()[:1])):
        h0 = 100
    if h0 is not None and not any(units.without_little_h(header.unit(name))[1] for name in term.columns()):
        term = at_our_h0(key, term, checked_h0(h0))
    offset_dex = mass_offset_dex(options.get("mass_scale") or 0)
    return term + offset_dex if key == "log_mstar" else term


def _model_settings(options: ReadingOptions, is_matched: bool) -> InputTerms:
    """Return the options that pass to the model beside each row's inputs. Any bad option raises its error here."""
    if (h0 := options.get("h0")) is not None:
        checked_h0(h0)
    mass_offset_dex(options.get("mass_scale") or 0)
    evolution = checked_evolution(options.get("evolution"))
    return present(
        {
            NO_ENVIRONMENT: ABSENT if options.get("environment", True) else Constant(1),
            EVOLUTION: ABSENT if evolution is None else Constant(evolution),
            HI_IS_PLACED: Constant(1) if is_matched else ABSENT,
        }
    )
