"""A few galaxies' distributions, as curves or as a table. Each function takes a `Mixture`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from hifrac.errors import HifracError
from hifrac.notebook import MOST_SHOWN_ROWS, html_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_CURVES = 30
LOG_MHI = r"$\log(M_\mathrm{HI}/M_\odot)$"


def draw_densities(mixture: Any, ax: "Axes | None", label: str | Sequence[str] | None, colour: Any) -> "Axes":
    if len(mixture) > MOST_CURVES:
        raise HifracError(
            f"plot draws up to {MOST_CURVES} galaxies, not {len(mixture):,}. Choose some: mass[0].plot()."
        )
    labels = [label] * len(mixture) if label is None or isinstance(label, str) else list(label)
    if len(labels) != len(mixture):
        raise HifracError(f"There are {len(labels)} labels for {len(mixture)} galaxies.")
    least, low, median, high, most = mixture.ppf([[0.003], [0.16], [0.5], [0.84], [0.999]])
    if not np.isfinite(median).any():
        raise HifracError("There is nothing to plot: no galaxy here has a prediction.")
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    for row in np.flatnonzero(np.isfinite(median)):
        one, whole, central = (
            mixture[row],
            np.linspace(least[row], most[row], 400),
            np.linspace(low[row], high[row], 200),
        )
        (curve,) = ax.plot(whole, one.pdf(whole), label=labels[row], color=colour)
        ax.fill_between(central, one.pdf(central), color=curve.get_color(), alpha=0.2, linewidth=0)
        ax.vlines(median[row], 0, one.pdf(median[row]), color=curve.get_color(), linewidth=0.8)
    ax.set(xlabel=ax.get_xlabel() or LOG_MHI, ylabel=ax.get_ylabel() or "Probability per dex")
    curve.sticky_edges.y.append(0)
    ax.autoscale_view()
    return ax


def quantiles_as_html(mixture: Any) -> str:
    quantiles = mixture[:MOST_SHOWN_ROWS].ppf([[0.025], [0.16], [0.5], [0.84], [0.975]]).T
    rows = [[str(row), *(f"{value:.2f}" for value in values)] for row, values in enumerate(quantiles)]
    return html_table([["Galaxy", "2.5%", "16%", "Median", "84%", "97.5%"], *rows], len(mixture))
