"""The parts of an evaluation's page that show HI deficiency."""

from collections import Counter
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
import pyarrow as pa

from hifrac.galaxies.features import Galaxies
from hifrac.report.deficiency_figures import galaxies_figure, means_figure, says_nothing
from hifrac.report.page import MOST_UNFOLDED_ROWS, PageTable, Picture, Section
from hifrac.report.style import save_figure, save_with_any_letters
from hifrac.tables.arrow import to_numpy
from hifrac.validation.centre import CENTRE_COLUMN
from hifrac.validation.deficiency_groups import DeficiencyMeans

MEANING = (
    "Our deficiency is the median log M_HI of field galaxies of the same size and luminosity that have gas, less the "
    "measured one. The classical one expects the mass of a field spiral of the same D25 and type, by our refit."
)
MEANS = (
    "Kaplan–Meier means, with limits counted and 1σ errors. An arrow marks a lower bound, where the data are too "
    "shallow to give more."
)
HEADER = ("Group", "Galaxies", "Detected", "Deficiency", "Spirals", "Their deficiency", "Their classical deficiency")
_LABELS = {"hi_deficiency": "HI deficiency (dex)", "hi_deficiency_classical": "Classical refit (dex)"}


def deficiency_sections(folder: Path, galaxies: Galaxies, new: pa.Table, means: DeficiencyMeans) -> list[Section]:
    """`new` is from `compare_each_galaxy`."""
    if not (summary := means.summary()):
        return []
    figures = folder / "figures"
    sections = [Section("Deficiency", [MEANING, *summary, *_each_galaxy(figures, galaxies, new), _bases(new)])]
    rows = [
        row | {"cells": [*words.values()][1:]}
        for row, words in zip(means.rows(), means.in_words().to_pylist(), strict=True)
    ]
    for number, part in groupby(rows[1:], itemgetter("grouping")):
        groups = list(part)
        picture = save_with_any_letters(means_figure(groups, means.cap_dex), figures / f"deficiency_by_{number}", MEANS)
        table = PageTable(HEADER, [group["cells"] for group in groups], "In dex.", len(groups) > MOST_UNFOLDED_ROWS)
        sections.append(Section(f"Deficiency by {groups[0]['by']}", [picture, table]))
    return sections


def _each_galaxy(figures: Path, galaxies: Galaxies, new: pa.Table) -> list[Picture]:
    def filled(columns: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {name: values for name, values in columns.items() if np.isfinite(values).any()}

    against = {CENTRE_COLUMN: to_numpy(new[CENTRE_COLUMN], np.nan)} if CENTRE_COLUMN in new.schema.names else {}
    if not (against := filled(against | {"log_mstar": galaxies.log_mstar, "colour": galaxies.colour})):
        return []
    deficiencies = filled({label: to_numpy(new[name], np.nan) for name, label in _LABELS.items()})
    is_bound = np.isnan(galaxies.log_mhi)
    caption = "A non-detection is at least as deficient as shown."
    if n_hidden := says_nothing(to_numpy(new["hi_deficiency"], np.nan), is_bound).sum():
        caption += f" Limits above the expected mass say nothing, and are left off: {n_hidden:,} by our estimate."
    return [save_figure(galaxies_figure(against, deficiencies, is_bound), figures / "deficiency", caption)]


def _bases(new: pa.Table) -> PageTable:
    rows = [
        [estimate, basis, f"{count:,}"]
        for estimate, name in zip(("Ours", "Classical"), _LABELS, strict=True)
        for basis, count in Counter(new[f"{name}_basis"].to_pylist()).most_common()
        if basis
    ]
    return PageTable(["Estimate", "Basis", "Rows"], rows, "What each row's expected mass rests on.")
