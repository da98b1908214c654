"""Yield against hours, for an observing proposal."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hifrac.observing.yields import Yield
from hifrac.report.style import BLUE, GREY, ORANGE, literal, panels, styled


@styled
def yield_figure(curve: Mapping[float, Yield], hours: float, telescope: str) -> Figure:
    """Each point of `curve` is the best plan for that budget; `hours` marks the one that was asked for."""
    figure, (ax,) = panels(aspect=0.8)
    budgets, yields, asked = list(curve), list(curve.values()), curve[hours]
    for low, high, alpha, label in (("p025", "p975", 0.15, "95% interval"), ("p16", "p84", 0.3, "68% interval")):
        lows, highs = ([getattr(one, end) for one in yields] for end in (low, high))
        ax.fill_between(budgets, lows, highs, color=BLUE, alpha=alpha, linewidth=0, label=label)
    ax.plot(budgets, [one.expected for one in yields], color=BLUE, label="Expected detections")
    ax.plot(budgets, [one.targets for one in yields], color=GREY, linestyle=":", label="Targets observed")
    request = f"{hours:g} h: {asked.expected:,.0f} of {asked.targets:,} ({asked.p16:,} to {asked.p84:,})"
    ax.plot(hours, asked.expected, "o", color=ORANGE, markersize=5, label=request)
    ax.set(xlabel="Hours, overheads included", ylabel="Galaxies", title=literal(telescope))
    ax.set(xlim=(0, budgets[-1]), ylim=(0, None))
    ax.yaxis.set_major_locator(MaxNLocator(6, integer=True))
    handles, labels = ax.get_legend_handles_labels()
    ax.legend(handles[::-1], labels[::-1], loc="best")
    return figure
