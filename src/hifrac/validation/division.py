"""What `evaluate --by` divides by: what `census` takes, and two of its own output columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from hifrac.catalogues.loading import LoadedCatalog
from hifrac.errors import HifracError
from hifrac.surveys.survey import Survey
from hifrac.totals.groups import DERIVED, Bins, By, Grouping, bins_by_name, by_column, groupings_of, parse_by
from hifrac.validation.centre import CENTRE_COLUMN

OUR_COLUMNS = (CENTRE_COLUMN, "hifrac_environment")  # outputs that `--by` takes; no HI data enter them


@dataclass(frozen=True)
class Division:
    """`--by`, checked. Our own columns win over any that an earlier run left in the table."""

    ours: Mapping[str, Bins]
    theirs: Mapping[str, Bins]

    @classmethod
    def of(cls, loaded: LoadedCatalog, by: By, has_centre: bool) -> "Division":
        names = OUR_COLUMNS if has_centre else OUR_COLUMNS[1:]
        by = ([by] if isinstance(by, str) else by) or ([CENTRE_COLUMN] if has_centre else [])
        if _only(by, [CENTRE_COLUMN]) and CENTRE_COLUMN not in (*names, *loaded.header.names):
            raise HifracError(f"--by {CENTRE_COLUMN} needs --centre RA DEC.")
        theirs = bins_by_name(loaded, _only(by, names, wanted=False))
        return cls(parse_by(_only(by, names), names), theirs)

    def groupings(self, loaded: LoadedCatalog, survey: Survey, new: pa.Table, rows: np.ndarray) -> list[Grouping]:
        derived = {name: getattr(survey.galaxies, name)[rows] for name in DERIVED}
        ours = [by_column(name, new[name].take(rows), bins) for name, bins in self.ours.items()]
        return [*ours, *groupings_of(loaded, self.theirs, derived, rows)]


def _only(by: By, names: Sequence[str], wanted: bool = True) -> By:
    """The part of `by` that is about these columns, or else the rest."""
    kept = [text for text in by if (text.partition("=")[0].strip() in names) == wanted]
    return {name: by[name] for name in kept} if isinstance(by, Mapping) else kept
