"""Figures of a census. Each takes rows or columns of its tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from hifrac.report.style import BLUE, GREY, LOG_GS, LOG_MHI, LOG_MSTAR, ORANGE, SKY, escape_mathtext, panel_grid, styled
from hifrac.tables.display import shortened
from hifrac.totals.groups import PLANE_COLOUR, PLANE_LOG_MSTAR
from hifrac.totals.mass_function import MassFunction
from hifrac.totals.schechter import ALFALFA_SCHECHTER

Row = Mapping[str, Any]
LABELS = {"log_mhi_total": f"Total {LOG_MHI}", "mean_log_gs": f"Mean {LOG_GS}", "gas_rich_share": "Gas-rich share"}
MARKERS = {
    "complete": ("Complete", "o"),
    "incomplete": ("Incomplete", "o"),
    "prior": ("Rests on the prior", "x"),
    "sparse": ("Too few galaxies", "s"),
}
MOST_TICKS = 25
LONGEST_TICK = 24


@styled
def plane_figure(cells: Sequence[Row]) -> Figure:
    """The cells of the colour-mass plane that lie within its edges."""
    figure, axes = panel_grid(len(LABELS), aspect=1.15, sharex=True, sharey=True)
    columns = np.searchsorted(PLANE_LOG_MSTAR, [cell["low"] for cell in cells])
    rows = np.searchsorted(PLANE_COLOUR, [cell["colour_low"] for cell in cells])
    for ax, (name, label) in zip(axes, LABELS.items(), strict=True):
        grid = np.full((len(PLANE_COLOUR) - 1, len(PLANE_LOG_MSTAR) - 1), np.nan)
        grid[rows, columns] = [cell[name] for cell in cells]
        limits: dict = {"vmin": 0, "vmax": 1} if name == "gas_rich_share" else {}
        mesh = ax.pcolormesh(PLANE_LOG_MSTAR, PLANE_COLOUR, grid, cmap="viridis", **limits)
        figure.colorbar(mesh, ax=ax, location="top", label=label)
        ax.set_xlabel(LOG_MSTAR)
    axes[0].set_ylabel("$g - r$")
    return figure


@styled
def groups_figure(name: str, groups: Sequence[Row], labels: Mapping[str, str] = LABELS) -> Figure:
    """Each group's median, with its 68% and 95% intervals."""
    figure, axes = panel_grid(len(labels), sharey=True, aspect=0.35 + 0.06 * min(len(groups), MOST_TICKS))
    places = np.arange(len(groups))
    for ax, (quantity, label) in zip(axes, labels.items(), strict=True):
        for low, high, colour, width in ("_p025", "_p975", SKY, 1.2), ("_p16", "_p84", BLUE, 3):
            starts, ends = ([group[quantity + end] for group in groups] for end in (low, high))
            ax.hlines(places, starts, ends, color=colour, linewidth=width)
        ax.plot([group[quantity] for group in groups], places, "o", color="black", markersize=2.5)
        ax.set_xlabel(label)
    ticks = places[:: -(-len(groups) // MOST_TICKS)]
    axes[0].set_yticks(ticks, [_label(groups[place]["bin"]) for place in ticks])
    axes[0].set(ylim=(len(groups) - 0.5, -0.5), ylabel=_label(name))
    return figure


def _label(text: str) -> str:
    """Short, and on one line. The table beside the figure has the whole of it."""
    return escape_mathtext(shortened(text, LONGEST_TICK))


@styled
def mass_function_figure(found: MassFunction, per_mpc3: bool) -> Figure:
    figure, (ax,) = panel_grid(aspect=1.15)
    phi = {name: values[found.bins["phi"] > 0] for name, values in found.bins.items()}
    centres, status = (phi["log_mhi_low"] + phi["log_mhi_high"]) / 2, phi["status"]
    errors = np.hypot([phi["phi"] - phi["phi_p16"], phi["phi_p84"] - phi["phi"]], phi["phi_poisson_err"])
    for word, (label, marker) in MARKERS.items():
        if (here := status == word).any():
            colour = BLUE if word == "complete" else GREY
            face = BLUE if word == "complete" else "white"
            ax.errorbar(centres[here], phi["phi"][here], errors[:, here], fmt=marker, color=colour, mfc=face,
                        markeredgewidth=0.7, elinewidth=0.7, label=label, zorder=3)  # fmt: skip
    masses = np.linspace(centres[0] - 0.25, centres[-1] + 0.25, 120)
    if found.fitted is not None:
        fitted = masses[masses >= phi["log_mhi_low"][status == "complete"].min(initial=masses[-1])]
        low, middle, high = np.quantile(found.fitted.at(fitted), [0.16, 0.5, 0.84], axis=0)
        ax.fill_between(fitted, low, high, color=BLUE, alpha=0.25, linewidth=0)
        ax.plot(fitted, middle, color=BLUE, label="Schechter fit (68%)")
    top = phi["phi"].max()
    if per_mpc3:
        ax.plot(masses, ALFALFA_SCHECHTER.at(masses), "--", color=ORANGE, label="ALFALFA (Jones et al. 2018)")
        top = max(top, ALFALFA_SCHECHTER.at(masses[:1])[0])
    unit = r"$\mathrm{Mpc^{-3}\,dex^{-1}}$" if per_mpc3 else "weight per dex"
    ax.set(xlabel=LOG_MHI, ylabel=rf"$\phi$ ({unit})", yscale="log", ylim=(phi["phi"].min() / 5, 3 * top))
    figure.legend(loc="outside upper center", ncols=2, columnspacing=1)
    return figure
