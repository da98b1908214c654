"""The HTML page of a census."""

import math
from collections.abc import Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from hifrac.report.census_figures import Row, groups_figure, mass_function_figure, plane_figure
from hifrac.report.page import MAX_UNFOLDED_ROWS, Notice, PageTable, Section, method_section, write_page
from hifrac.report.style import save_figure, save_figure_with_user_text
from hifrac.tables.display import main_cells
from hifrac.totals.findings import Findings, formatted

METHOD = (
    "Each of {n_draws:,} draws takes one member of the model and one error in its zero point for all "
    "galaxies, and then scatters each galaxy on its own. Measurements scatter by their errors, and limits "
    "cut the draws off. Values are medians over draws, with 68% intervals. They describe these galaxies: "
    "cosmic variance, and galaxies that the catalogue lacks, are not in them."
)


def write_census_page(folder: Path, findings: Findings, provenance: Mapping[str, str]) -> None:
    figures = folder / "figures"
    parts = (list(rows) for _, rows in groupby(findings.rows(), itemgetter("grouping")))
    overall, by_basis, *by_columns, plane = parts
    sections = [
        Section(
            "The whole sample",
            [
                *findings.summary(),
                *map(Notice, findings.cautions()),
                _table(findings, [overall[0], *by_basis], "By what each row's HI rests on."),
            ],
        )
    ]
    for number, groups in enumerate(by_columns, 1):
        name = groups[0]["by"]
        caption = "Medians, with 68% and 95% intervals."
        picture = save_figure_with_user_text(groups_figure(name, groups), figures / f"by_column_{number}", caption)
        sections.append(Section(f"By {name}", [picture, _table(findings, groups, f"By {name}.")]))
    edges = "low", "high", "colour_low", "colour_high", "log_mhi_total"
    if inside := [cell for cell in plane if not any(math.isnan(cell[name]) for name in edges)]:
        caption = f"Medians over draws. Gas-rich means M_HI/M* > {findings.gas_rich:g}."
        picture = save_figure(plane_figure(inside), figures / "colour_mass_plane", caption)
        sections.append(Section("The colour–mass plane", [picture, _table(findings, plane, "Every cell.")]))
    if (found := findings.mass_function) is not None and (found.bins["phi"] > 0).any():
        caption = "Bars are 68% intervals, with the error of counting. Only the complete bins are fitted."
        picture = save_figure(mass_function_figure(found, findings.per_mpc3), figures / "mass_function", caption)
        header, *cells = main_cells(findings.printed_tables()[-1])
        sections.append(Section("The HI mass function", [picture, PageTable(header, cells, "Every bin.", folded=True)]))
    sections.append(method_section(METHOD.format(n_draws=findings.n_draws), provenance))
    write_page(folder / "report.html", "HI census", sections)


def _table(findings: Findings, groups: Sequence[Row], caption: str) -> PageTable:
    cells = [
        [
            group["bin"],
            f"{group['n']:,}",
            " + ".join(f"{group[name]:,}" for name in ("n_measured", "n_limited", "n_predicted")),
            *(formatted(group, name) for name in findings.titles),
        ]
        for group in groups
    ]
    header = ["Group", "Rows", "Measured + limited + predicted", *findings.titles.values()]
    return PageTable(header, cells, caption, folded=len(groups) > MAX_UNFOLDED_ROWS)
