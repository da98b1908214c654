"""The names of the HI columns that `match` writes, by which a matched table is known again."""

import re
from collections.abc import Sequence

from hifrac.catalogues.conversions import InputTerms, read_as
from hifrac.catalogues.header import Header

HI_PARTS = ("log_mhi", "log_mhi_err", "log_mhi_limit")
ALFALFA_MARKER, CATALOG_MARKER = "alfalfa_status", "hi_status"
# The surveys that are no `--hi-catalog`.
OWN, ALFALFA = "own", "alfalfa"
UNNAMED_CATALOG = "catalog"
SURVEY_COLUMN = "log_mhi_survey"
# In Mpc. With "dist" or "mpc" in its name, the column would be offered as the galaxy's own distance.
DISTANCE_PART = "dlum"


def markers_in(names: Sequence[str]) -> list[str]:
    """The latest match's comes last."""
    return [name for name in names if name in (ALFALFA_MARKER, CATALOG_MARKER)]


def survey_column(survey: str, part: str) -> str:
    return ALFALFA_MARKER if (survey, part) == (ALFALFA, "status") else f"match_{survey}_{part}"


def surveys_in(names: Sequence[str]) -> list[str]:
    """Those that have columns of their own, as each does once there are two."""
    return [found[1] for name in names if (found := re.fullmatch(survey_column(r"(\w+)", "log_mhi"), name))]


def combined_hi(header: Header) -> InputTerms:
    """The best of every survey's HI, which already holds the table's own and is at the match's distance."""
    return {key: read_as(header, key, key) for key in HI_PARTS if key in header.names and markers_in(header.names)}
