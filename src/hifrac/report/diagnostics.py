"""Figures and tables that show how well predictions match measurements and upper limits.

Each takes scores by name, such as {"population": scores}, and draws a panel or a line for each.
"""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy import stats

from hifrac.models.mixture import Mixture
from hifrac.report.page import PageTable
from hifrac.report.style import BLUE, GREY, LOG_MHI, ORANGE, PALETTE, SKY, literal, panels, styled
from hifrac.validation.calibration import coverage, pit_histogram, reliability
from hifrac.validation.scores import GalaxyScores
from hifrac.validation.summary import Estimate, Summary, by_bins

MOST_POINTS = 10_000
METRIC_LABELS = {
    "mae": "MAE (dex)",
    "rmse": "RMSE (dex)",
    "r2": "R²",
    "nll": "NLL",
    "nll_gaussian": "Gaussian NLL",
    "crps": "CRPS (dex)",
    "coverage68": "68% coverage",
    "coverage95": "95% coverage",
    "bias": "Predicted − measured (dex)",
    "mean_pit": "Mean PIT",
    "mean_std": "Predicted σ (dex)",
}
_IDEAL = {"coverage68": 0.68, "coverage95": 0.95, "bias": 0.0, "mean_pit": 0.5}
GUIDE: dict = {"color": GREY, "linewidth": 0.7, "linestyle": "--"}


def scores_table(
    summaries: Mapping[Any, Summary],
    metrics: Sequence[str],
    caption: str,
    headings: Sequence[str] = ("Model",),
    folded: bool = False,
) -> PageTable:
    """A row for each summary, with each score's 95% interval. Under several `headings`, a key is a tuple."""
    rows = [
        [*(key if len(headings) > 1 else [key]), f"{s.n:,}", *(f"{s[metric]:z.3f}" for metric in metrics)]
        for key, s in summaries.items()
    ]
    return PageTable([*headings, "N", *(METRIC_LABELS[metric] for metric in metrics)], rows, caption, folded)


def error_bars(estimates: Sequence[Estimate]) -> tuple[np.ndarray, np.ndarray]:
    """Values, and their distances to the ends of their intervals, as `errorbar` takes them."""
    values, low, high = np.reshape(estimates, (-1, 3)).T
    return values, np.maximum([values - low, high - values], 0)


def _thinned(scores: GalaxyScores) -> GalaxyScores:
    rows = np.flatnonzero(scores.scored)
    return scores[np.random.default_rng(0).permutation(rows)[:MOST_POINTS]]


@styled
def parity_figure(scores: Mapping[str, GalaxyScores], quantity: str = LOG_MHI) -> Figure:
    """Predicted mean against measurement, with limits as arrowheads, for up to 10,000 galaxies a panel."""
    figure, axes = panels(len(scores), 2 if len(scores) == 4 else 3, aspect=1.0, sharex=True, sharey=True)
    for ax, (name, everything) in zip(axes, scores.items(), strict=True):
        shown = _thinned(everything)
        size = float(np.clip(80 / np.sqrt(max(len(shown), 1)), 1.5, 4))
        marks: dict = {"linestyle": "none", "markeredgewidth": 0, "alpha": 0.15 * size + 0.1, "rasterized": True}
        ax.plot(shown.truth, shown.mean, "o", color=BLUE, markersize=size, label="detection", **marks)
        if np.isfinite(shown.limit).any():
            ax.plot(shown.limit, shown.mean, "<", color=ORANGE, markersize=size + 1, label="upper limit", **marks)
            ax.legend(loc="lower right", markerscale=1.5, handletextpad=0.1)
        residual = everything.residual[np.isfinite(everything.residual)]
        if len(residual):
            note = f"RMSE {np.sqrt(np.mean(residual**2)):.3f}\nMAE {np.abs(residual).mean():.3f}"
            ax.text(0.05, 0.95, note, transform=ax.transAxes, va="top")
        ax.set_title(literal(name))
    span = min(*axes[0].get_xlim(), *axes[0].get_ylim()), max(*axes[0].get_xlim(), *axes[0].get_ylim())
    for ax in axes:
        ax.plot(span, span, **GUIDE)
        ax.set(xlim=span, ylim=span)
    figure.supxlabel(f"Measured {quantity}", fontsize="medium")
    figure.supylabel(f"Predicted {quantity}", fontsize="medium")
    return figure


@styled
def reliability_figure(scores: Mapping[str, GalaxyScores], colours: Sequence[str] = PALETTE) -> Figure:
    """Observed against nominal frequency for quantiles, and the coverage gap of central intervals."""
    figure, (quantiles, intervals) = panels(2)
    levels = np.linspace(0, 1, 41)
    for colour, (name, part) in zip(cycle(colours), scores.items()):
        quantiles.plot(levels, reliability(part, levels), color=colour, label=literal(name))
        intervals.plot(levels, coverage(part, levels) - levels, color=colour)
    n = max(min(part.scored.sum() for part in scores.values()), 1)
    chance = 1.96 * np.sqrt(levels * (1 - levels) / n)
    intervals.fill_between(levels, -chance, chance, color="0.9", label="95% range by chance")
    quantiles.plot([0, 1], [0, 1], **GUIDE)
    intervals.axhline(0, **GUIDE)
    quantiles.set(xlabel="Predicted quantile", ylabel="Share of galaxies below it", xlim=(0, 1), ylim=(0, 1))
    intervals.set(xlabel="Nominal coverage", ylabel="Observed − nominal coverage", xlim=(0, 1))
    quantiles.legend()
    intervals.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return figure


@styled
def pit_figure(scores: Mapping[str, GalaxyScores], n_bins: int = 20) -> Figure:
    """PIT histograms: flat when calibrated, U-shaped when too narrow. The band is chance's 95% range."""
    figure, axes = panels(len(scores), 2 if len(scores) == 4 else 3, aspect=0.7, sharex=True, sharey=True)
    for ax, (name, part) in zip(axes, scores.items(), strict=True):
        n = max(part.scored.sum(), 1)
        ax.stairs(pit_histogram(part, n_bins), np.linspace(0, 1, n_bins + 1), fill=True, color=SKY)
        low, high = np.array(stats.binom.interval(0.95, n, 1 / n_bins)) * n_bins / n
        ax.axhspan(low, high, color=GREY, alpha=0.2, linewidth=0)
        ax.axhline(1, **GUIDE)
        ax.set(title=literal(name), xlim=(0, 1))
    figure.supxlabel("Probability integral transform", fontsize="medium")
    figure.supylabel("Density", fontsize="medium")
    return figure


@styled
def binned_figure(
    scores: Mapping[str, GalaxyScores],
    quantities: Mapping[str, np.ndarray],
    metrics: Sequence[str] = ("bias", "mean_std", "coverage68"),
    bins: int = 5,
) -> Figure:
    """A row for each score and a column for each quantity (keyed by axis label), in equally filled bins."""
    figure, axes = panels(len(metrics) * len(quantities), len(quantities), 0.7, sharex="col", sharey="row")
    if len(quantities) == 1:
        figure.set_size_inches(3.5, 1.8 * len(metrics) + 0.4)
    for column, (label, quantity) in enumerate(quantities.items()):
        stacked = axes[column :: len(quantities)]
        for colour, (name, part) in zip(cycle(PALETTE), scores.items()):
            found = by_bins(part, quantity, bins)
            for ax, metric in zip(stacked, metrics, strict=True):
                estimates = error_bars([one.summary[metric] for one in found])
                centres = [one.centre for one in found]
                ax.errorbar(centres, *estimates, fmt="o-", color=colour, elinewidth=0.7, label=literal(name))
        for ax, metric in zip(stacked, metrics, strict=True):
            ax.set_ylabel("" if column else METRIC_LABELS[metric])
            if metric in _IDEAL:
                ax.axhline(_IDEAL[metric], **GUIDE)
        stacked[-1].set_xlabel(label)
    if len(scores) > 1:
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=len(scores))
    return figure


@styled
def intervals_figure(mixture: Mixture, scores: GalaxyScores, n_galaxies: int = 60) -> Figure:
    """The 68% and 95% intervals of galaxies drawn at random, beside what was seen."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(scores.scored))[:n_galaxies]
    rows = rows[np.argsort(scores.mean[rows])]
    shown, rank = scores[rows], np.arange(1, len(rows) + 1)
    figure, (ax,) = panels()
    figure.set_size_inches(7.1, 2.8)
    for confidence, colour, width in (0.95, SKY, 1.2), (0.68, BLUE, 3.2):
        ends = mixture[rows].interval(confidence)
        ax.vlines(rank, *ends, color=colour, linewidth=width, label=f"{confidence:.0%} interval")
    ax.plot(rank, shown.truth, "o", color="black", markeredgecolor="white", markeredgewidth=0.4, label="measured")
    if np.isfinite(shown.limit).any():
        ax.plot(rank, shown.limit, "v", color=ORANGE, label="upper limit")
    ax.set(xlabel="Galaxies drawn at random, in order of predicted mass", ylabel=LOG_MHI)
    ax.legend(loc="lower right", ncols=4)
    return figure
