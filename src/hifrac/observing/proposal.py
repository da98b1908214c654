"""A plan for one budget, as an observing proposal presents it.

`Proposal` gives the request in a sentence, the lists of targets and fields, and where the hours go. Its `Pointings`
can be written as a source list for the GBT's Astrid, or for the VLA's source catalogue and NRAO's proposal tool. Those
formats are from "Catalogs" in the GBT's documentation, and "Importing Source Lists" in the VLA's OPT manual.
"""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from hifrac.catalogues.loading import LoadedCatalog
from hifrac.errors import HifracError
from hifrac.notebook import aligned
from hifrac.observing.instruments import Telescope
from hifrac.observing.observability import count_with_noun, sky_and_velocity
from hifrac.observing.plan_table import dec_text, ra_text, target_table
from hifrac.observing.programme import Programme
from hifrac.observing.targets import Targets
from hifrac.observing.yields import Yield
from hifrac.tables.arrow import take_rows
from hifrac.totals.groups import ColumnDescription, described_table

NAME_COLUMNS = ("name", "iauname", "objname", "object", "galaxy", "source", "id", "objid", "targetid")
MAX_NAME_LENGTH = 32  # Astrid's limit
SOURCE_LIST_SUFFIXES = {"gbt": ".cat", "vla": ".pst"}
MIN_TRACK_HOURS = 4  # A shorter pointing is taken to be observed at any time in this window about its transit.

Listing = tuple[list[str], list[list[str]]]  # a header, and rows of text

_FIELD_COLUMNS = {
    "plan_field": ColumnDescription("From 1"),
    "field_ra": ColumnDescription("Right ascension (J2000)", unit="deg"),
    "field_dec": ColumnDescription("Declination (J2000)", unit="deg"),
    "field_ra_hms": ColumnDescription("Right ascension (J2000)"),
    "field_dec_dms": ColumnDescription("Declination (J2000)"),
    "on_source_min": ColumnDescription("Time on source", unit="min"),
    "time_hours": ColumnDescription("Clock time, with overheads", unit="h"),
    "rms_mjy": ColumnDescription("Its own noise on axis, in 10 km/s channels", unit="mJy"),
    "n_targets": ColumnDescription("The galaxies listed under it"),
    "detections": ColumnDescription("Expected of those"),
}
# The columns that each listing shows, with their headings and formats.
_TARGET_LISTING = {
    "plan_rank": ("Rank", "d"),
    "name": ("Name", ""),
    "plan_ra_hms": ("RA", ""),
    "plan_dec_dms": ("Dec", ""),
    "plan_freq_mhz": ("MHz", ".2f"),
    "plan_field": ("Field", "d"),
    "plan_on_source_min": ("Minutes", ".1f"),
    "plan_rms_mjy": ("mJy", "#.3g"),
    "p_detect": ("Chance", ".2f"),
    "plan_flags": ("Flags", ""),
}
_FIELD_LISTING = {
    "plan_field": ("Field", "d"),
    "field_ra_hms": ("RA", ""),
    "field_dec_dms": ("Dec", ""),
    "on_source_min": ("Minutes", ".1f"),
    "time_hours": ("Hours", ".2f"),
    "rms_mjy": ("mJy", "#.3g"),
    "n_targets": ("Galaxies", ",d"),
    "detections": ("Detections", ",.1f"),
}


class Proposal:
    """The best targets for one budget, with their new columns. All else is worked out when it is first asked for.

    `name_column` is the catalogue's column that names the targets, if the user chose one.
    """

    def __init__(
        self,
        programme: Programme,
        budget_hours: float,
        targets: Targets,
        loaded: LoadedCatalog,
        name_column: str | None,
    ) -> None:
        self.programme = programme
        self.telescope = programme.request.telescope
        self.budget_hours = budget_hours
        self.loaded = loaded
        self.targets = targets
        self.new_columns = target_table(programme.request, self.targets, budget_hours)
        self._name_column = name_column

    @cached_property
    def detections(self) -> Yield:
        return self.programme.yield_of(self.targets)

    @cached_property
    def yield_curve(self) -> dict[float, Yield]:
        return self.programme.yield_curve(self.budget_hours)

    @cached_property
    def time_spent(self) -> "TimeSpent":
        return TimeSpent.from_targets(self.targets, self.telescope)

    @cached_property
    def sky(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """RA, Dec and cz for every row of the catalogue."""
        return sky_and_velocity(self.programme.request.sample)

    @cached_property
    def field_table(self) -> pa.Table | None:
        """A row for each of an array's fields, or None where each target has its own pointing."""
        assignment = self.targets.assignment
        if assignment is None:
            return None
        fields = assignment.fields
        columns = {
            "plan_field": np.arange(len(fields)) + 1,
            "field_ra": fields.ra,
            "field_dec": fields.dec,
            "field_ra_hms": ra_text(fields.ra),
            "field_dec_dms": dec_text(fields.dec),
            "on_source_min": fields.minutes,
            "time_hours": fields.clock_seconds / 3600,
            "rms_mjy": self.telescope.rms_mjy(fields.minutes, dec=fields.dec),
            "n_targets": assignment.sum_by_field(),
            "detections": assignment.sum_by_field(self.targets.chances),
        }
        return described_table(columns, _FIELD_COLUMNS)

    @cached_property
    def pointings(self) -> "Pointings":
        """The targets or, for an array, its fields, each at the mean velocity of its expected detections."""
        ra, dec, cz_kms = (values[self.targets.rows] for values in self.sky)
        assignment = self.targets.assignment
        if assignment is None:
            return Pointings(self.target_names(), ra, dec, cz_kms, self.targets.clock_seconds)
        # The tiny weights give a velocity to a field of hopeless galaxies, and the plan's mean to one that lists none.
        weights = self.targets.chances + 1e-9
        weighted_cz_kms = assignment.sum_by_field(weights * cz_kms) + 1e-15 * cz_kms.mean()
        mean_cz_kms = weighted_cz_kms / (assignment.sum_by_field(weights) + 1e-15)
        fields = assignment.fields
        names = [f"field_{index + 1}" for index in range(len(fields))]
        return Pointings(names, fields.ra, fields.dec, mean_cz_kms, fields.clock_seconds)

    def target_names(self, max_rows: int | None = None) -> list[str]:
        """Return `safe_names` for the first targets. A galaxy without a name is called after its position."""
        rows = self.targets.rows[:max_rows]
        usual_columns = (column for alias in NAME_COLUMNS for column in self.loaded.header.called(alias))
        column = self._name_column or next(usual_columns, None)
        if column is None:
            names = [None] * len(rows)
        else:
            every_name = pa.table([self.loaded.column(column, "`names=`")], ["name"])
            names = take_rows(every_name, rows)["name"].to_pylist()
        ra, dec, _ = self.sky
        return safe_names(names, _position_names(ra[rows], dec[rows]))

    def target_listing(self, max_rows: int) -> Listing:
        """Return the main columns of the first targets, with their names, as text."""
        names = pa.array(self.target_names(max_rows), pa.string())
        return _listing(self.new_columns[:max_rows].append_column("name", names), _TARGET_LISTING)

    def field_listing(self, max_rows: int) -> Listing | None:
        return None if self.field_table is None else _listing(self.field_table[:max_rows], _FIELD_LISTING)

    def head(self, max_rows: int) -> str:
        """Return the first fields and targets as aligned text."""
        listings = filter(None, [self.field_listing(max_rows), self.target_listing(max_rows)])
        return "\n\n".join(aligned([header, *rows]) for header, rows in listings)

    @property
    def in_fields_phrase(self) -> str:
        """Words such as " in 12 fields", or nothing where each target has its own pointing."""
        fields = self.targets.fields
        return "" if fields is None else f" in {count_with_noun(len(fields), 'field', 'fields')}"

    @property
    def request_sentence(self) -> str:
        detections = self.detections
        mhz = self.new_columns["plan_freq_mhz"].to_numpy()
        band = " to ".join(dict.fromkeys(f"{end:.0f}" for end in (mhz.min(), mhz.max())))  # Equal ends appear once.
        decimals = 1 if detections.expected < 10 else 0
        return (
            f"We request {self.time_spent.total_hours:,.2f} hours with {self.telescope.name}, overheads included, to "
            f"observe {count_with_noun(detections.targets, 'galaxy', 'galaxies')}{self.in_fields_phrase} at {band} "
            f"MHz, and expect to detect HI in about {detections.expected:,.{decimals}f} (95% interval: "
            f"{detections.p025:,} to {detections.p975:,}) at an integrated S/N of {self.programme.request.snr:g} "
            "or more."
        )


def _listing(table: pa.Table, layout: Mapping[str, tuple[str, str]]) -> Listing:
    """Return as text those columns of `layout` that the table has."""
    shown = {name: entry for name, entry in layout.items() if name in table.column_names}
    header = [heading for heading, _ in shown.values()]
    return header, [[format(row[name], spec) for name, (_, spec) in shown.items()] for row in table.to_pylist()]


@dataclass(frozen=True)
class TimeSpent:
    """How a plan's clock time divides. It prints as the words that follow "Lost to overheads:"."""

    on_source_hours: float
    off_scan_hours: float
    overhead_hours: float

    @classmethod
    def from_targets(cls, targets: Targets, telescope: Telescope) -> "TimeSpent":
        pointing_minutes = targets.minutes if targets.fields is None else targets.fields.minutes
        on_source_hours = float(pointing_minutes.sum()) / 60
        off_scan_hours = on_source_hours if telescope.takes_off_scans else 0.0
        overhead_hours = float(targets.clock_seconds.sum()) / 3600 - on_source_hours - off_scan_hours
        return cls(on_source_hours, off_scan_hours, max(overhead_hours, 0))

    @property
    def total_hours(self) -> float:
        return self.on_source_hours + self.off_scan_hours + self.overhead_hours

    @property
    def overhead_share(self) -> float:
        return self.overhead_hours / self.total_hours

    def __str__(self) -> str:
        text = f"{self.overhead_share:.0%} of the time; {self.on_source_hours / self.total_hours:.0%} is on source"
        if self.off_scan_hours:
            text += f", and {self.off_scan_hours / self.total_hours:.0%} is on OFF scans"
        return text


def hours_by_lst(ra: np.ndarray, clock_seconds: np.ndarray, telescope: Telescope) -> np.ndarray:
    """Return the clock time of some pointings in each of the 24 hours of local sidereal time.

    A pointing that is longer than the telescope's `max_minutes` is split into equal tracks. Its time is spread evenly
    over one track, or over `MIN_TRACK_HOURS` if that is longer, centred on its transit.
    """
    hours = clock_seconds / 3600
    max_track_hours = min(float(telescope.clock_seconds(telescope.max_minutes)) / 3600, 24)
    n_tracks = np.ceil(hours / max_track_hours - 1e-9)
    track_hours = np.maximum(hours / n_tracks, MIN_TRACK_HOURS)
    start_lst = ra / 15 % 24 - track_hours / 2
    # A track may cross midnight either way, so the hours are counted over three days, which are then added.
    hours_before = [hours @ np.clip((lst - start_lst) / track_hours, 0, 1) for lst in range(-24, 49)]
    return np.diff(hours_before).reshape(3, 24).sum(axis=0)


@dataclass(frozen=True)
class Pointings:
    """Where the telescope points: at a dish's targets, or at an array's fields."""

    names: list[str]  # from `safe_names`
    ra: np.ndarray
    dec: np.ndarray
    cz_kms: np.ndarray  # heliocentric, on the optical scale
    clock_seconds: np.ndarray

    def as_text(self) -> Iterator[tuple[str, str, str, str]]:
        """Yield each pointing's name, RA, Dec and velocity."""
        velocities = (f"{cz_kms:.1f}" for cz_kms in self.cz_kms)
        return zip(self.names, ra_text(self.ra).to_pylist(), dec_text(self.dec).to_pylist(), velocities, strict=True)


def check_source_list(path: str | os.PathLike) -> None:
    """Refuse a file name whose extension names no format of source list."""
    if Path(path).suffix.lower() not in SOURCE_LIST_SUFFIXES.values():
        raise HifracError(f"`source_list=` takes a name that ends in .cat (the GBT) or .pst (the VLA); got {path}.")


def write_source_list(path: Path, pointings: Pointings) -> None:
    """Write the pointings in the format that the extension names."""
    if path.suffix.lower() == SOURCE_LIST_SUFFIXES["gbt"]:
        header = ["COORDMODE = J2000", "VELDEF = VOPT-BAR", "HEAD = NAME RA DEC VELOCITY"]
        line = "{} {} {} {}"
    else:
        header = ["* hifrac"]
        line = "{};hifrac;Equatorial;J2000;{};{};Barycentric;Optical;{};N;"
    lines = [*header, *(line.format(*cells) for cells in pointings.as_text())]
    path.write_text("\n".join(lines) + "\n", "ascii", newline="\n")


def safe_names(names: Iterable[object], fallbacks: Iterable[str]) -> list[str]:
    """Return names that a source list can hold, taking the fallback for any of which nothing is left.

    Both formats would merge two names that differ only in case, so such repeats get _2, _3 and so on.
    """
    distinct_names = []
    n_uses: dict[str, int] = {}
    for original, fallback in zip(names, fallbacks, strict=True):
        stem = _plain_ascii(original)[:MAX_NAME_LENGTH] or fallback
        name = stem
        while name.lower() in n_uses:
            n_uses[stem.lower()] += 1
            suffix = f"_{n_uses[stem.lower()]}"
            name = stem[: MAX_NAME_LENGTH - len(suffix)] + suffix
        n_uses[name.lower()] = 1
        distinct_names.append(name)
    return distinct_names


def _plain_ascii(name: object) -> str:
    """Return the name without its accents, and with _ in place of anything that either format might read as syntax."""
    if name is None:
        return ""
    text = name.decode(errors="replace") if isinstance(name, bytes) else str(name)
    decomposed = unicodedata.normalize("NFKD", text[:200])  # Only the start of a long cell can matter.
    unaccented = "".join(character for character in decomposed if not unicodedata.combining(character))
    return re.sub(r"[^A-Za-z0-9+.-]+", "_", unaccented.replace("−", "-")).lstrip("_+.-").rstrip("_")


def _position_names(ra: np.ndarray, dec: np.ndarray) -> list[str]:
    """Return names of the form Jhhmmss.s±ddmmss, with the digits cut short and not rounded, as the IAU asks."""
    positions = zip(ra_text(ra).to_pylist(), dec_text(dec).to_pylist(), strict=True)
    return [f"J{hms[:-1]}{dms[:-2]}".replace(":", "") for hms, dms in positions]
