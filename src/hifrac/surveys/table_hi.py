"""The HI data that a table already holds: its own, and those of every survey that it was matched to."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from hifrac.catalogues.header import our_name
from hifrac.catalogues.hi_columns import (
    ALFALFA,
    ALFALFA_MARKER,
    DISTANCE_PART,
    HI_PARTS,
    OWN,
    SURVEY_COLUMN,
    UNNAMED_CATALOG,
    markers_in,
    survey_column,
    surveys_in,
)
from hifrac.catalogues.loading import LoadedCatalog, load_catalog
from hifrac.catalogues.options import ReadingOptions
from hifrac.catalogues.quantities import HI_INPUTS
from hifrac.galaxies.features import Galaxies, derive
from hifrac.progress import notes
from hifrac.sky.crossmatch import NO_MATCH
from hifrac.surveys.counterparts import MatchFlag
from hifrac.surveys.hi_records import HiRecord, best_of
from hifrac.surveys.same_galaxy import find_duplicates
from hifrac.tables.numbers import matches, numbers_or_nan, trimmed

PARTS = (*HI_PARTS, "status", "row", "flags", DISTANCE_PART)
SHARED = {part: part for part in HI_PARTS} | {"flags": "match_flags"}
# A value that was only saved with two decimals has not been edited.
ROUNDING_DEX = 0.006


def is_matched(loaded: LoadedCatalog) -> bool:
    return bool(markers_in(loaded.header.names))


def held_records(loaded: LoadedCatalog, galaxies: Galaxies) -> dict[str, HiRecord]:
    """By survey, in no order. `galaxies` is derived from the table's measurements."""
    stated = HiRecord.of(galaxies.log_mhi, galaxies.log_mhi_err, galaxies.log_mhi_limit)
    if not is_matched(loaded):
        stated = replace(stated, distance_mpc=_own_distances(loaded, galaxies))
        records = {OWN: stated}
    elif surveys := surveys_in(loaded.header.names):
        columns = {survey: {part: survey_column(survey, part) for part in PARTS} for survey in surveys}
        records = _with_stated(_read(loaded, columns), stated, loaded, galaxies)
    elif SURVEY_COLUMN in loaded.header.names:
        records = _with_stated(_latest_match(loaded), stated, loaded, galaxies)
    else:
        records = _from_version_0_1(loaded, galaxies, stated)
    return {name: record for name, record in records.items() if name != OWN or record.has_value.any()}


def records_in_use(loaded: LoadedCatalog, galaxies: Galaxies) -> dict[str, HiRecord]:
    """The same, less what `--column` switches off. Naming one survey's masses there leaves the others out."""
    records = held_records(loaded, galaxies)
    named = {k: record for k, record in records.items() if survey_column(k, "log_mhi") == _read_from(loaded, "log_mhi")}
    hi = loaded.measurements.hi
    as_read = {"log_mhi": hi.log_mass.value, "log_mhi_limit": hi.log_limit}
    off = {part: np.full(loaded.n_rows, np.nan) for part, values in as_read.items() if values is None}
    return {name: replace(record, **off) for name, record in (named or records).items()}


def _own_distances(loaded: LoadedCatalog, galaxies: Galaxies) -> np.ndarray:
    """Masses that state no distance are taken to be at the galaxy's, whatever that becomes."""
    stated = loaded.measurements.hi.distance_mpc
    if stated is None:
        return np.full(loaded.n_rows, np.nan)
    now = np.where(np.isnan(galaxies.distance_mpc), stated, galaxies.distance_mpc)
    return np.where(np.isfinite(stated), now, np.nan)


def _at_present_distances(
    records: dict[str, HiRecord], loaded: LoadedCatalog, galaxies: Galaxies
) -> dict[str, HiRecord]:
    """A distance may have been added or changed since the match. Repeated rows share that of the one that counts."""
    if not any(record.shift_dex(galaxies.distance_mpc).any() for record in records.values()):
        return dict(records)
    distance_mpc = galaxies.distance_mpc[find_duplicates(loaded.measurements.without_hi()).first]
    return {name: record.moved_to(distance_mpc) for name, record in records.items()}


def _read_from(loaded: LoadedCatalog, key: str) -> str | None:
    term = dict(loaded.reading.terms).get(key)
    return next(iter(term.columns()), None) if term else None


def _read(loaded: LoadedCatalog, columns: dict[str, dict[str, str]]) -> dict[str, HiRecord]:
    """`columns` names each survey's PARTS. Any that the table lacks is blank."""
    held = loaded.select([name for name in loaded.header.names if any(name in of.values() for of in columns.values())])

    def one(names: dict[str, str]) -> HiRecord:
        found = {part: held[name] for part, name in names.items() if name in held.column_names}
        blank = np.full(loaded.n_rows, np.nan)
        record = HiRecord.of(*(numbers_or_nan(found[part]) if part in found else blank for part in HI_PARTS))
        if "status" in found:
            record = replace(record, detected=matches(trimmed(found["status"]), "(?i)^detected$"))
        if "row" in found:
            record = replace(record, source=np.nan_to_num(numbers_or_nan(found["row"]), nan=NO_MATCH).astype(int))
        if DISTANCE_PART in found:
            record = replace(record, distance_mpc=numbers_or_nan(found[DISTANCE_PART]))
        if "flags" in found:
            record = replace(record, flags=MatchFlag.from_words(found["flags"]) & ~np.uint32(MatchFlag.DUPLICATE))
        return record

    return {survey: one(names) for survey, names in columns.items()}


def _with_stated(
    records: dict[str, HiRecord], stated: HiRecord, loaded: LoadedCatalog, galaxies: Galaxies
) -> dict[str, HiRecord]:
    """`log_mhi` and `log_mhi_limit` have the last word, since users blank, correct and add to them.

    A column that is read in place of one of them is the table's own HI.
    """
    best, records = best_of(records, loaded.n_rows).record, _at_present_distances(records, loaded, galaxies)
    own, added = records.get(OWN) or HiRecord.blank(loaded.n_rows), {}
    for part in HI_PARTS:
        values, column = getattr(stated, part), _read_from(loaded, part)
        if column != part:
            added[part] = np.where(np.isnan(values), getattr(own, part), values)
            continue
        changed = ~np.isclose(values, getattr(best, part), rtol=0, atol=ROUNDING_DEX, equal_nan=True)
        for name, record in records.items():
            before = getattr(record, part)
            records[name] = replace(record, **{part: np.where(changed & np.isfinite(before), values, before)})
        # A detection's threshold belongs to the survey that made it.
        is_own = changed & ~stated.measured if part == "log_mhi_limit" else changed
        added[part] = np.where(is_own, values, getattr(own, part))
    is_new = [np.isfinite(added[part]) & (added[part] != getattr(own, part)) for part in ("log_mhi", "log_mhi_limit")]
    distance_mpc = np.where(np.any(is_new, axis=0), _own_distances(loaded, galaxies), own.distance_mpc)
    return records | {OWN: replace(HiRecord.of(**added), distance_mpc=distance_mpc)}


def _latest_match(loaded: LoadedCatalog) -> dict[str, HiRecord]:
    return _one_match(loaded, markers_in(loaded.header.names)[-1], SHARED)


def _one_match(loaded: LoadedCatalog, marker: str, shared: dict[str, str]) -> dict[str, HiRecord]:
    """A match with no columns of its own: those parts of the `shared` ones that it can have written."""
    if marker == ALFALFA_MARKER:
        survey, columns = ALFALFA, shared | {"status": marker}
    else:
        survey, columns = _catalog_name(loaded), shared | {"status": marker, "row": "hi_row"}
    found = _read(loaded, {survey: columns | {DISTANCE_PART: survey_column(survey, DISTANCE_PART)}})[survey]
    unobserved = matches(trimmed(loaded.column(marker, marker)), "(?i)^unobserved$")
    log_mhi, limit = np.where(found.detected, found.log_mhi, np.nan), np.where(unobserved, np.nan, found.log_mhi_limit)
    return {survey: replace(found, log_mhi=log_mhi, log_mhi_limit=limit)}


def _catalog_name(loaded: LoadedCatalog) -> str:
    if SURVEY_COLUMN not in loaded.header.names:
        return UNNAMED_CATALOG
    given = trimmed(loaded.column(SURVEY_COLUMN, SURVEY_COLUMN)).unique().to_pylist()
    return min({*given} - {None, "", OWN, ALFALFA}, default=UNNAMED_CATALOG)


def _from_version_0_1(loaded: LoadedCatalog, galaxies: Galaxies, stated: HiRecord) -> dict[str, HiRecord]:
    """Its HI columns are the last match's alone. Those that a match displaced became NAME_input, NAME_input_input."""
    names, records = loaded.header.names, _with_stated(_latest_match(loaded), stated, loaded, galaxies)
    ours = {*markers_in(names), *SHARED.values()}
    for earlier in markers_in(names)[:-1]:
        renamed = [name for name in names if name.endswith("_input")]
        displaced = {
            part: max((name for name in renamed if name.replace("_input", "") == stem), key=len, default="")
            for part, stem in SHARED.items()
        }
        records, ours = records | _one_match(loaded, earlier, displaced), ours | {*displaced.values()}
    if {ALFALFA_MARKER, "alfalfa_agc", "match_probability"} <= {*names}:
        notes.info("ALFALFA's masses and limits are from version 0.1, and are lowered by their missing (1 + z)².")
        old, shift = records[ALFALFA], 2 * np.log10(1 + np.nan_to_num(galaxies.redshift))
        records[ALFALFA] = replace(old, log_mhi=old.log_mhi - shift, log_mhi_limit=old.log_mhi_limit - shift)
    own = {OWN: records[OWN], "displaced": _displaced_own_hi(loaded, ours)}
    return records | {OWN: best_of(own, loaded.n_rows).record}


def _displaced_own_hi(loaded: LoadedCatalog, ours: set[str]) -> HiRecord:
    """The HI that the table would give without the columns `ours`."""
    rows = loaded.select([name for name in loaded.header.names if name not in ours])
    restored = {f"{part}_input": part for part in HI_PARTS}
    fields = [field.with_name(restored.get(field.name, field.name)) for field in rows.schema]
    chosen = {
        key: name for key, name in (loaded.options.get("columns") or {}).items() if our_name(key) not in HI_INPUTS
    }
    options: ReadingOptions = {**loaded.options, "columns": chosen}
    hi = load_catalog(pa.table(rows.columns, pa.schema(fields)), options, need=(), quiet=True).measurements.hi
    own = derive(replace(loaded.measurements, hi=hi))
    return HiRecord.of(own.log_mhi, own.log_mhi_err, own.log_mhi_limit)
