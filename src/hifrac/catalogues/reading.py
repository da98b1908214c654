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
    HI_IS_AT_OUR_DISTANCE,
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
    is_unreadable,
    meaning_depends_on_cell,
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
    # The inputs whose column holds something else in the first rows, such as `mag_z` when `z` holds redshifts. They are
    # still read from any row where they fit, and are only left out of the notes.
    unseen: frozenset[str] = field(default=frozenset(), compare=False)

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
        """Return how each input is read, in full, for an output's provenance.

        `tables.writing` looks in this text for the columns whose units a plain-text heading must keep.
        """
        parts = [f"{survey} conventions" for survey in self.surveys]
        for key, term in self.terms:
            text = label_in_words(key, term) if key in (PHOTOMETRY, APERTURE) else str(term)
            if not key.endswith(("_err", HI_IS_AT_OUR_DISTANCE)):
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

    `raw` columns are read as they stand, under "column:NAME". `need` says what the table must give, as any of
    "prediction" (a luminosity or a stellar mass), "position", "distance", "hi" and "optional hi". Without either of the
    last two, no HI column stops the run.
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
    suggestions = unread_columns(source, meaning, seen, need) if "prediction" in need else {}
    remarks = [summary, *meaning.remarks]
    if suggested := {key: names for key, names in suggestions.items() if names}:
        remarks.append(f"Not read, but perhaps of use: {advice.as_option(suggested)}")
    reading = ColumnReading(tuple((meaning.inputs | meaning.settings).items()), meaning.titles, tuple(remarks), unseen)
    if not suggestions:  # Otherwise the notes depend on this table's first rows.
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
    """Return what a header and the options mean. `has_several_rows` only sets how many rows can stop the run.

    Where several columns could supply an input, the first of these wins:

    1. the column that `columns=` names;
    2. the entry in the user's conventions `file`;
    3. the column of a recognised catalogue;
    4. a column with one of our own names, or a name in wide use.

    A recognised catalogue's own conventions put its columns on our scales. Any other column is converted by its unit,
    and by `h0=` and `mass_scale=`.
    """
    options = with_defaults_from(file, options)
    wants_hi = _wants_hi(need)
    offers = _gather_offers(schema, options, file)
    header, recognised = offers.header, offers.recognised

    # 1. Choose a term for each input.
    overrides = _user_overrides(offers, options)
    inputs, limit_stops = _with_limits_separated(
        header, _winning_terms(offers, overrides), recognised, overrides, wants_hi
    )
    # Where `z` is a redshift or a magnitude row by row, the magnitude needs no check, and would cost a whole pass.
    exempt_from_checks = {"mag_z"} if _z_has_two_meanings(inputs) else set()
    inputs, column_stops = _checked_columns(header, inputs, overrides, exempt_from_checks, wants_hi, has_several_rows)

    # 2. Convert each term to our scale.
    inputs, scale_stops = _on_our_scales(offers, inputs, overrides, options, file)

    # 3. List the checks of one input against another. An input is beyond doubt if a catalogue or the user named it.
    beyond_doubt = {key for terms in (*recognised.catalogues.values(), offers.from_user) for key in terms}
    losing_terms = [*recognised.plain_layers, *advice.rivals_of_bare_bands(header, inputs)]
    stops = [*limit_stops, *column_stops, *scale_stops]
    stops += contradictions(inputs, has_several_rows, losing_terms, beyond_doubt | exempt_from_checks)
    remarks = list(offers.remarks)
    if "prediction" in need:
        diameters = diameters_without_unit(header, offers.from_user | inputs)
        stops += stops_for_diameters(header, inputs, diameters)
        remarks += map(advice.diameter_without_unit, diameters)
    if _states_a_scale(options) and "log_mstar" in recognised.already_converted and "log_mstar" not in overrides:
        remarks.append(advice.MASSES_KEEP_THEIR_SCALE)
    is_distance_beyond_doubt = beyond_doubt & inputs.keys() & {"distance_mpc", "distance_modulus"}
    row_check = {} if is_distance_beyond_doubt else present({DISTANCE_CONFLICT: distance_conflict(inputs)})

    # 4. Keep one term for each quantity, in our order, and add what goes to the model beside them.
    inputs = with_equivalents_merged(inputs)
    inputs = {key: inputs[key] for key in INPUTS if key in inputs and key.removesuffix("_err") in inputs}
    labels = labels_for_rows(header, recognised.labels, inputs)
    for name in raw:
        inputs[EXTRA_COLUMN_PREFIX + name] = header.cells(*header.named_by_user(name, f"The model needs {name}"))
    settings = labels | _model_settings(options, is_matched=wants_hi and bool(markers_in(header.names))) | row_check
    return Interpretation(header, recognised, offers.from_user, inputs, settings, stops, remarks)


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


class _Offers(NamedTuple):
    """The terms that compete to supply the inputs."""

    header: Header
    recognised: Recognised  # from the names of the table's columns
    from_user: InputTerms  # from `columns=` and the user's file; ABSENT for an input that they switched off
    # The inputs whose entry in the user's file is more than a column's name. It gives their errors and scale itself.
    defined_in_file: frozenset[str]
    remarks: list[str]


def _gather_offers(schema: pa.Schema, options: ReadingOptions, file: Conventions | None) -> _Offers:
    """Return what the header, the options and the user's file offer.

    An entry in the file that only names the column which would be read anyway changes nothing. So a file that
    `hifrac columns` wrote reads its table just as before, until it is edited. One edited entry can change what would be
    read for another, so they are taken in rounds until none differs.
    """
    columns = dict(options.get("columns") or {})
    if file is None:
        return _offers_given(columns, schema, options, file)

    entries = entries_in_file(Header(schema), file)
    in_options = {our_name(str(key)) for key in columns}
    columns = {key: name for key, name in entries.trusted.items() if our_name(key) not in in_options} | columns
    pending = {key: name for key, name in entries.names.items() if our_name(key) not in in_options}
    while True:
        offers = _offers_given(columns, schema, options, file)
        read_anyway = not_replaced(offers.recognised.inputs, offers.from_user)
        changes = {
            k: name for k, name in pending.items() if name not in read_anyway.get(our_name(k), ABSENT).columns()[:1]
        }
        if not changes:
            return offers
        columns = changes | columns
        pending = {key: name for key, name in pending.items() if key not in changes}


def _offers_given(
    columns: dict[str, str], schema: pa.Schema, options: ReadingOptions, file: Conventions | None
) -> _Offers:
    """Return the offers if the user names these `columns`, as in `columns=`."""
    header = Header(schema)
    in_columns = {our_name(str(key)) for key in columns}
    in_file = entries_in_file(header, file).terms if file else {}
    defined = {k: term for k, term in in_file.items() if k in INPUTS and k.removesuffix("_err") not in in_columns}
    from_user = defined | named_inputs(header, columns)

    users_catalogue = known_name(options.get("conventions") or "")
    photometry = checked_system(options.get("photometry") or ("sdss" if users_catalogue == "sdss" else None))
    users_system = system(photometry) if photometry else system_of_named(header, from_user)
    catalogues = file["based_on"] if file and "based_on" in file else catalogues_in(header)
    catalogues = [*dict.fromkeys([*filter(None, [users_catalogue]), *catalogues])]
    recognised, remarks = in_users_system(recognise(header, catalogues, users_system), from_user, users_system)
    if users_catalogue not in (None, "sdss", *recognised.catalogues):
        raise HifracError(f"The table has none of the columns of {known_catalogues()[str(users_catalogue)]['title']}.")
    if file:
        files_aperture = {key: term for key, term in (labels_of(file) | in_file).items() if key == APERTURE}
        recognised = recognised._replace(labels=recognised.labels | files_aperture)
    return _Offers(header, recognised, from_user, frozenset(defined), remarks + hints_of_catalogues(header, catalogues))


def _states_a_scale(options: ReadingOptions) -> bool:
    return options.get("h0") is not None or options.get("mass_scale") is not None


def _user_overrides(offers: _Offers, options: ReadingOptions) -> InputTerms:
    """Return the user's terms, less those that merely name the column which a recognised catalogue reads anyway.

    Naming such a column must not switch off the catalogue's conversions, unless the user also states their own scale.
    """
    if not offers.recognised.catalogues or _states_a_scale(options):
        return offers.from_user
    return {
        key: term
        for key, term in offers.from_user.items()
        if key in offers.defined_in_file or not confirms(term, offers.recognised.already_converted.get(key))
    }


def _winning_terms(offers: _Offers, overrides: InputTerms) -> InputTerms:
    """Return the user's overrides and the errors named after them, with the recognised terms that they leave."""
    header = offers.header
    errors = errors_beside(header, {key: term for key, term in overrides.items() if key not in offers.defined_in_file})
    return with_logarithmic_errors(
        header, present(errors | not_replaced(offers.recognised.inputs, overrides) | overrides)
    )


def _with_limits_separated(
    header: Header, inputs: InputTerms, recognised: Recognised, overrides: InputTerms, wants_hi: bool
) -> tuple[InputTerms, list[Stop]]:
    """Return the inputs with upper limits told from masses, and only then without whichever the user switched off."""
    switched_off = overrides.keys() - present(overrides).keys()
    if "log_mhi" in switched_off and "log_mhi" in recognised.inputs:
        inputs = inputs | {"log_mhi": recognised.inputs["log_mhi"]}
    follows_conventions = "log_mhi" in recognised.already_converted and not overrides.get("log_mhi")
    inputs, stops = separate_limits(header, inputs, overrides, follows_conventions, wants_hi)
    kept = {key: term for key, term in present(inputs).items() if key not in switched_off}
    return kept, stops if wants_hi and "log_mhi" not in switched_off else []


def _z_has_two_meanings(inputs: InputTerms) -> bool:
    magnitude = inputs.get("mag_z", ABSENT)
    return meaning_depends_on_cell(magnitude) and magnitude.columns()[0] in inputs.get("redshift", ABSENT).columns()


def _checked_columns(
    header: Header, inputs: InputTerms, overrides: InputTerms, exempt: set[str], wants_hi: bool, has_several_rows: bool
) -> tuple[InputTerms, list[Stop]]:
    """Return the inputs, and the stops for each by itself. An error, or HI that is not wanted, never stops the run."""
    kept: InputTerms = {}
    stops: list[Stop] = []
    for key, term in inputs.items():
        is_optional = key not in overrides and (key.endswith("_err") or (key in HI_INPUTS and not wants_hi))
        if not is_optional and key not in exempt:
            stops += column_checks(header, key, term, has_several_rows)
        if not (is_optional and is_unreadable(term)):
            kept[key] = term
    return kept, stops


def _on_our_scales(
    offers: _Offers, inputs: InputTerms, overrides: InputTerms, options: ReadingOptions, file: Conventions | None
) -> tuple[InputTerms, list[Stop]]:
    """Return the inputs on our scales of H0, stellar mass and AB or Vega magnitudes, and the stops that check the last.

    A recognised catalogue's own terms are on those scales already, and so are the magnitudes that a file defines.
    """
    header, recognised = offers.header, offers.recognised
    keys = [key for key in inputs if key in overrides or key not in recognised.already_converted]
    inputs = inputs | {key: _at_our_h0_and_mass_scale(header, key, inputs[key], options, recognised) for key in keys}
    keys = [key for key in keys if key not in offers.defined_in_file]
    are_all_ab = file is not None and file.get("magnitudes") == "AB"
    return on_customary_scales(header, inputs, keys, filters_of(recognised.labels), are_all_ab)


def _at_our_h0_and_mass_scale(
    header: Header, key: str, term: Term, options: ReadingOptions, recognised: Recognised
) -> Term:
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
            HI_IS_AT_OUR_DISTANCE: Constant(1) if is_matched else ABSENT,
        }
    )
