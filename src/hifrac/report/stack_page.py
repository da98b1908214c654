"""The HTML page of a stack: the whole sample, then a figure and a table for each column that divides it."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from hifrac.keywords import in_command_line_words
from hifrac.observing.stack_findings import StackFindings
from hifrac.report.census_page import Row, groups_figure
from hifrac.report.page import MAX_UNFOLDED_ROWS, Notice, PageTable, Section, method_section, write_page
from hifrac.report.style import GREY, save_figure_with_user_text, styled
from hifrac.tables.display import main_cells
from hifrac.totals.groups import as_rows

PANEL_LABELS = {
    "log_mhi_mean": r"$\log(\langle M_\mathrm{HI}\rangle/M_\odot)$",
    "snr": "S/N of the stack",
    "n_needed": "Galaxies needed",
}
METHOD = (
    "Each spectrum is turned into mass at its galaxy's distance, and the stack is their mean with {weighting} weights, "
    "summed over the window. Each of {n_draws:,} draws takes one member of the model and one error in its zero point "
    "and evolution for all galaxies, and then scatters each galaxy on its own. Values are medians over draws, with 68% "
    "intervals. Thermal noise will move a measured S/N by a further 1. Baselines and calibration are taken as perfect."
)


def write_stack_page(folder: Path, findings: StackFindings, provenance: Mapping[str, str]) -> None:
    """Write report.html into the folder, and its figures into the folder's figures/."""
    header, *cells = main_cells(findings.table().drop_columns("by"))
    whole_sample, *groups = (row | {"cells": texts} for row, texts in zip(as_rows(findings.groups), cells, strict=True))
    cautions = [Notice(in_command_line_words(caution)) for caution in findings.cautions()]
    sections = [
        Section("The whole sample", [*findings.summary(), *cautions, PageTable(header, [whole_sample["cells"]])])
    ]
    for number, rows in groupby(groups, itemgetter("grouping")):
        figure_stem = folder / "figures" / f"stack_by_column_{number}"
        sections.append(_grouping_section(list(rows), header, findings.snr, figure_stem))
    sections.append(method_section(METHOD.format(weighting=findings.weighting, n_draws=findings.n_draws), provenance))
    write_page(folder / "report.html", "HI stack", sections)


def _grouping_section(groups: Sequence[Row], header: Sequence[str], goal_snr: float, figure_stem: Path) -> Section:
    """Return the figure and the table for the groups of one column."""
    column = str(groups[0]["by"])
    caption = (
        f"Medians, with 68% and 95% intervals. The dotted line is S/N {goal_snr:g}, and the crosses are the "
        "galaxies stacked."
    )
    picture = save_figure_with_user_text(stack_figure(column, groups, goal_snr), figure_stem, caption)
    cells = [group["cells"] for group in groups]
    table = PageTable(header, cells, f"By {column}.", folded=len(groups) > MAX_UNFOLDED_ROWS)
    return Section(f"By {column}", [picture, table])


@styled
def stack_figure(column: str, groups: Sequence[Row], goal_snr: float) -> Figure:
    """Return panels of each group's mean mass, its S/N against the goal, and the galaxies needed against its own."""
    figure = groups_figure(column, groups, PANEL_LABELS)
    _, snr_ax, needed_ax = figure.axes
    snr_ax.axvline(goal_snr, color=GREY, linestyle=":")
    snr_ax.set_xlim(left=0)
    needed_ax.plot([group["n"] for group in groups], range(len(groups)), "x", color=GREY)
    needed_ax.set_xscale("log")
    log_low, log_high = np.log10(needed_ax.get_xlim())
    needed_ax.set_xlim(10 ** np.floor(log_low), 10 ** np.ceil(log_high))  # Whole decades are sure to have labels.
    needed_ax.xaxis.set_minor_formatter(NullFormatter())
    return figure
