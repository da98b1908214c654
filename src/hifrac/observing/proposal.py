"""A plan's targets as a proposal lists them: by name, and by where the telescope points."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from hifrac.catalogues.loading import LoadedCatalog
from hifrac.notebook import aligned
from hifrac.observing.access import sky_and_velocity
from hifrac.observing.programme import Programme
from hifrac.observing.schedule import TimeSpent
from hifrac.observing.sexagesimal import dec_text, ra_text
from hifrac.observing.source_lists import Pointings, position_names, safe_names
from hifrac.observing.targets import Targets
from hifrac.observing.telescopes import Telescope
from hifrac.observing.yields import Yield
from hifrac.tables.arrow import take_rows
from hifrac.totals.outputs import Described, described_table

NAME_COLUMNS = ("name", "iauname", "objname", "object", "galaxy", "source", "id", "objid", "targetid")
Listing = tuple[list[str], list[list[str]]]  # a header, and rows


@dataclass(frozen=True)
class Proposal:
    programme: Programme
    budget_hours: float
    targets: Targets
    new_columns: pa.Table
    loaded: LoadedCatalog
    name_column: str | None  # as the user gave it

    @property
    def telescope(self) -> Telescope:
        return self.programme.request.telescope

    @cached_property
    def detections(self) -> Yield:
        return self.programme.yield_of(self.targets)

    @cached_property
    def curve(self) -> dict[float, Yield]:
        return self.programme.curve(self.budget_hours)

    @cached_property
    def time_spent(self) -> TimeSpent:
        return TimeSpent.on(self.targets, self.telescope)

    @cached_property
    def sky(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """RA, Dec and cz for every row of the catalogue."""
        return sky_and_velocity(self.programme.request.sample)

    def names(self, most: int | None = None) -> list[str]:
        """Of the first targets. One without a name is called after its position."""
        rows, header = self.targets.rows[:most], self.loaded.header
        column = self.name_column or next((name for alias in NAME_COLUMNS for name in header.called(alias)), None)
        given = [None] * len(rows)
        if column is not None:
            given = take_rows(pa.table([self.loaded.column(column, "--names")], ["name"]), rows)["name"].to_pylist()
        return safe_names(given, position_names(self.sky[0][rows], self.sky[1][rows]))

    @cached_property
    def pointings(self) -> Pointings:
        """A field's velocity is the mean of its expected detections'."""
        ra, dec, cz_kms = (part[self.targets.rows] for part in self.sky)
        if (placement := self.targets.placement) is None:
            return Pointings(self.names(), ra, dec, cz_kms, self.targets.seconds)
        fields, weights = placement.fields, self.targets.chances + 1e-9
        mean_cz = (placement.per_field(weights * cz_kms) + 1e-15 * cz_kms.mean()) / (
            placement.per_field(weights) + 1e-15
        )
        names = [f"field_{number + 1}" for number in range(len(fields))]
        return Pointings(names, fields.ra, fields.dec, mean_cz, fields.seconds)

    @cached_property
    def fields(self) -> pa.Table | None:
        if (placement := self.targets.placement) is None:
            return None
        fields = placement.fields
        columns = {
            "plan_field": np.arange(len(fields)) + 1,
            "field_ra": fields.ra,
            "field_dec": fields.dec,
            "field_ra_hms": ra_text(fields.ra),
            "field_dec_dms": dec_text(fields.dec),
            "on_source_min": fields.minutes,
            "time_hours": fields.seconds / 3600,
            "rms_mjy": self.telescope.rms_mjy(fields.minutes, dec=fields.dec),
            "n_targets": placement.per_field(),
            "detections": placement.per_field(self.targets.chances),
        }
        return described_table(columns, _FIELDS)

    def first_targets(self, most: int) -> Listing:
        header, rows = _listing(self.new_columns[:most], _TARGET_CELLS)
        return [header[0], "Name", *header[1:]], [
            [rank, name, *rest] for (rank, *rest), name in zip(rows, self.names(most), strict=True)
        ]

    def first_fields(self, most: int) -> Listing | None:
        return None if self.fields is None else _listing(self.fields[:most], _FIELD_CELLS)

    def head(self, most: int) -> str:
        listings = filter(None, [self.first_fields(most), self.first_targets(most)])
        return "\n\n".join(aligned([header, *rows]) for header, rows in listings)

    @property
    def sentence(self) -> str:
        found, mhz = self.detections, self.new_columns["plan_freq_mhz"].to_numpy()
        where = "" if self.fields is None else f" in {counted(len(self.fields), 'field', 'fields')}"
        band = " to ".join(dict.fromkeys(f"{end:.0f}" for end in (mhz.min(), mhz.max())))
        return (
            f"We request {self.time_spent.total:,.2f} hours with {self.telescope.name}, overheads included, to observe "
            f"{counted(found.targets, 'galaxy', 'galaxies')}{where} at {band} MHz, and expect to detect HI in "
            f"about {found.expected:,.{int(found.expected < 10)}f} (95% interval: {found.p025:,} to {found.p975:,}) "
            f"at an integrated S/N of {self.programme.request.snr:g} or more."
        )


_FIELDS = {
    "plan_field": Described("From 1"),
    "field_ra": Described("Right ascension (J2000)", unit="deg"),
    "field_dec": Described("Declination (J2000)", unit="deg"),
    "field_ra_hms": Described("Right ascension (J2000)"),
    "field_dec_dms": Described("Declination (J2000)"),
    "on_source_min": Described("Time on source", unit="min"),
    "time_hours": Described("Clock time, with overheads", unit="h"),
    "rms_mjy": Described("Its own noise on axis, in 10 km/s channels", unit="mJy"),
    "n_targets": Described("The galaxies listed under it"),
    "detections": Described("Expected of those"),
}
_TARGET_CELLS = {
    "plan_rank": ("Rank", "d"),
    "plan_ra_hms": ("RA", ""),
    "plan_dec_dms": ("Dec", ""),
    "plan_freq_mhz": ("MHz", ".2f"),
    "plan_field": ("Field", "d"),
    "plan_on_source_min": ("Minutes", ".1f"),
    "plan_rms_mjy": ("mJy", "#.3g"),
    "p_detect": ("Chance", ".2f"),
    "plan_flags": ("Flags", ""),
}
_FIELD_CELLS = {
    "plan_field": ("Field", "d"),
    "field_ra_hms": ("RA", ""),
    "field_dec_dms": ("Dec", ""),
    "on_source_min": ("Minutes", ".1f"),
    "time_hours": ("Hours", ".2f"),
    "rms_mjy": ("mJy", "#.3g"),
    "n_targets": ("Galaxies", ",d"),
    "detections": ("Detections", ",.1f"),
}


def _listing(table: pa.Table, cells: dict[str, tuple[str, str]]) -> Listing:
    shown = {name: cell for name, cell in cells.items() if name in table.column_names}
    rows = [[format(row[name], style) for name, (_, style) in shown.items()] for row in table.to_pylist()]
    return [title for title, _ in shown.values()], rows


def counted(n: int, one: str, many: str) -> str:
    return f"{n:,} {one if n == 1 else many}"
