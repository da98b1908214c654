"""The SQL that joins SDSS photometry, spectroscopy and the MPA-JHU masses, with its quality cuts.

`skyserver` runs it. This module is apart because it imports nothing heavy, and every `hifrac data` command loads it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from hifrac.errors import HifracError

# The cuts are applied in this order, which is the order in which their losses are counted.
CUTS = {
    "class": "s.class = 'GALAXY'",
    "zWarning": "s.zWarning = 0",
    "clean": "p.clean = 1",
    "mpa-jhu": "e.specObjID IS NOT NULL",
    "reliable": "i.reliable = 1",
}

PAGING_KEY = "specObjID"
_BY_BAND = ("modelMag", "modelMagErr", "cModelMag", "cModelMagErr", "extinction")
# Each output column and its expression. The redshift is renamed, since PhotoObj's own `z` is a magnitude.
COLUMNS = {
    "objID": "p.objID",
    PAGING_KEY: f"s.{PAGING_KEY}",
    **{name: f"p.{name}" for name in ("ra", "dec")},
    "redshift": "s.z AS redshift",
    "redshift_err": "s.zErr AS redshift_err",
    **{f"{name}_{band}": f"p.{name}_{band}" for name in _BY_BAND for band in "ugriz"},
    **{name: f"p.{name}" for name in ("petroMag_r", "petroR50_r", "petroR90_r", "expAB_r")},
    **{f"{name}_tot_p{p}": f"e.{name}_tot_p{p}" for name in ("lgm", "sfr") for p in (16, 50, 84)},
    "class": "s.class",
    "zWarning": "s.zWarning",
    "clean": "p.clean",
    "reliable": "i.reliable",
}
# Every row that we ask for ends with this column, so that a reply cut off inside a number cannot pass for whole.
END_MARK = "whole"

_JOINS = """FROM SpecObj AS s
JOIN PhotoObj AS p ON p.objID = s.bestObjID
LEFT JOIN galSpecExtra AS e ON e.specObjID = s.specObjID
LEFT JOIN galSpecInfo AS i ON i.specObjID = s.specObjID"""


@dataclass(frozen=True)
class SdssSelection:
    """The spectra in a region of sky and redshift that pass every cut but those in `skip_cuts`."""

    ra: tuple[float, float]  # runs east from the first, across RA = 0 if the second is smaller
    dec: tuple[float, float]
    redshift: tuple[float, float]
    skip_cuts: Sequence[str]

    def __post_init__(self) -> None:
        if unknown := {name.lower() for name in self.skip_cuts} - {name.lower() for name in CUTS}:
            raise HifracError(f"There is no cut named {', '.join(sorted(unknown))}. The cuts are {', '.join(CUTS)}.")
        if not all(0 <= ra <= 360 for ra in self.ra) or self.ra[0] == self.ra[1]:
            raise HifracError(f"`ra=` takes FROM TO, between 0 and 360 degrees (330 45 crosses RA = 0); got {self.ra}.")
        if not -90 <= self.dec[0] < self.dec[1] <= 90:
            raise HifracError(f"`dec=` takes MIN MAX, from -90 to 90 degrees; got {self.dec}.")
        if not -1 < self.redshift[0] < self.redshift[1] <= 10:
            raise HifracError(f"`redshift=` takes MIN MAX as redshifts, not km/s; got {self.redshift}.")

    @property
    def cuts(self) -> dict[str, str]:
        """The part of `CUTS` that applies."""
        skipped = {name.lower() for name in self.skip_cuts}
        return {name: condition for name, condition in CUTS.items() if name.lower() not in skipped}

    def whole_sql(self) -> str:
        """Return one query for every row, to paste into CasJobs."""
        return f"SELECT {', '.join(COLUMNS.values())}\n{_JOINS}\n{self._where(*self.cuts.values())}"

    def page_sql(self, n_rows: int, after_key: int) -> str:
        """Return the query for the next rows in key order. Unlike an offset, a key is as quick on every page."""
        return (
            f"SELECT TOP {n_rows:d} {','.join(COLUMNS.values())},1 AS {END_MARK}\n{_JOINS}\n"
            f"{self._where(*self.cuts.values(), f's.{PAGING_KEY} > {after_key:d}')}\nORDER BY s.{PAGING_KEY}"
        )

    def count_sql(self) -> str:
        """Return the query for one row: `n0` spectra in the region, and `n1`, `n2`… left after each cut in turn."""
        conditions = list(self.cuts.values())
        counts = ["COUNT(*) AS n0"]
        for n in range(1, len(conditions) + 1):
            counts.append(f"COUNT(CASE WHEN {' AND '.join(conditions[:n])} THEN 1 END) AS n{n}")
        return f"SELECT {', '.join(counts)}, 1 AS {END_MARK}\n{_JOINS}\n{self._where()}"

    def _where(self, *conditions: str) -> str:
        west, east, south, north, near, far = map(float, (*self.ra, *self.dec, *self.redshift))
        region = (
            f"(p.ra >= {west} {'AND' if west < east else 'OR'} p.ra < {east})",
            f"p.dec >= {south} AND p.dec < {north}",
            f"s.z >= {near} AND s.z < {far}",
        )
        return "WHERE " + "\n  AND ".join((*region, *conditions))
