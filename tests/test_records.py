"""The manual's tables and the help text say what the records do."""

import re
from pathlib import Path

import numpy as np
import pytest

from hifrac.catalogues.conventions import Conventions, Source, known_catalogues
from hifrac.catalogues.quantities import QUANTITIES
from hifrac.fitting.recipe import RECIPES
from hifrac.galaxies.bands import BANDS
from hifrac.galaxies.flags import Flag
from hifrac.models.model import SHIPPED
from hifrac.models.output_columns import PREDICTION_COLUMNS
from hifrac.observing.instruments import BLIND_SURVEYS, TELESCOPES
from hifrac.observing.observability import PlanFlag
from hifrac.observing.plan_table import PLAN_COLUMNS
from hifrac.observing.stack_findings import STACK_COLUMNS
from hifrac.observing.stack_sums import WEIGHTINGS
from hifrac.observing.targets import RANKINGS
from hifrac.report.folder import TABLE_FORMATS
from hifrac.surveys.hi_records import MatchFlag
from hifrac.surveys.matched_tables import ALFALFA_COLUMNS, HI_CATALOG_COLUMNS
from hifrac.surveys.public import PUBLIC_SURVEYS
from hifrac.tables.new_columns import Flags
from hifrac.totals.findings import CENSUS_COLUMNS
from hifrac.validation.deficiency import EVALUATION_COLUMNS

DOCS = Path(__file__).parent.parent / "docs"


def names_in_tables(page):
    """`log_gs_p16`, `_p50` and `flux_p16_jy_kms` … stand for each of their quantiles."""
    rows = [line for line in (DOCS / page).read_text("utf-8").splitlines() if line.startswith("|")]
    return {plain(name) for name in re.findall(r"`([^`]+)`", "\n".join(rows))}


def plain(name):
    return re.sub(r"_p\d+|_\d+min", "", name)


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("predict.md", [*PREDICTION_COLUMNS.names, *(flag.word for flag in Flag), *SHIPPED]),
        ("match.md", [*ALFALFA_COLUMNS.names, *HI_CATALOG_COLUMNS.names, *(flag.word for flag in MatchFlag)]),
        ("plan.md", [*PLAN_COLUMNS.names, *(flag.word for flag in PlanFlag)]),
        ("telescopes.md", [*TELESCOPES, *BLIND_SURVEYS]),
        ("census.md", [name for name in CENSUS_COLUMNS.names if name not in PREDICTION_COLUMNS.names]),
        ("stack.md", [*STACK_COLUMNS, *WEIGHTINGS]),
        ("evaluate.md deficiency.md", [n for n in EVALUATION_COLUMNS.names if n not in PREDICTION_COLUMNS.names]),
        ("catalogues.md", [name for name in QUANTITIES if not name.startswith(("mag_", "ext_"))]),
        ("catalogues.md", known_catalogues()),
        ("conventions.md", [*Conventions.__annotations__.keys() - {"columns"}, *Source.__annotations__]),
        ("model-card.md", PUBLIC_SURVEYS),
    ],
)
def test_the_manual_lists_each_record(page, names):
    assert set(map(plain, names)) - set().union(*map(names_in_tables, page.split())) == set()


def test_the_manual_lists_each_band():
    assert {f"mag_{band}" for band in BANDS} <= names_in_tables("catalogues.md")


@pytest.mark.parametrize(
    ("command", "names"),
    [
        ("predict", SHIPPED),
        ("train", RECIPES),
        ("census", TABLE_FORMATS),
        ("evaluate", TABLE_FORMATS),
        ("stack", [*TABLE_FORMATS, *WEIGHTINGS]),
        ("plan", RANKINGS),
    ],
)
def test_the_help_lists_each_choice(cli, command, names):
    text = re.sub(r"-\n\s+", "-", cli(command, "--help").out)
    assert [name for name in names if name not in text] == []


def test_a_ninth_flag_has_a_bit_and_a_word_of_its_own():
    many = Flags("Many", {f"FLAG_{number}": f"meaning {number}" for number in range(32)})
    rows = np.array([True, False])
    bits = many.FLAG_8.where(rows) | many.FLAG_31.where(rows) | many.FLAG_0.where(~rows)
    assert many.as_words(bits).to_pylist() == ["flag_8 flag_31", "flag_0"]
