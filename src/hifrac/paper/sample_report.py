"""The report's sections that need no fit: the galaxies (Figures 2 to 4), their splits, and the feature audit.

Each section's function is followed by those of its tables and figures. `figures` is the folder that figures are
saved in.
"""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.ndimage import gaussian_filter, map_coordinates

from hifrac.paper.config import COLOUR, PROXY, STELLAR_MASS, TABLE_1_INPUTS, TARGET, Config
from hifrac.paper.sample import PaperSample
from hifrac.report.page import PageTable, Section
from hifrac.report.style import (
    BLUE,
    GREEN,
    GREY,
    LOG_MSTAR,
    ORANGE,
    PAGE_WIDTH_IN,
    SKY,
    panel_grid,
    save_figure,
    styled,
)
from hifrac.sky.healpix import pixel_outlines
from hifrac.validation.leaks import leak_reason, measure_distance_leak

SPREAD_HEADER = ["Median", "Interquartile range", "Central 68%"]
# A few catalogue errors are absurd, so histograms and the audit keep to the central 99.6% of each column.
CENTRAL_QUANTILES = (0.002, 0.998)

# The colour–mass diagram. Its green valley is only a guide to the eye.
GREEN_VALLEY_G_I = (0.85, 1.0)
QUIESCENT_LOG_SSFR_PER_YR = -10.5
CONTOUR_ENCLOSED_FRACTIONS = (0.95, 0.8, 0.6, 0.4, 0.2)
LOG_MSTAR_RANGE = (6.5, 11.9)
G_I_RANGE = (-0.3, 1.7)
DENSITY_GRID_CELLS = 120

# The sky map is cut where ALFALFA did not look, so that neither of its two regions is divided.
SKY_MAP_CUT_RA_DEG = 290
_DOT_STYLE: dict = {"marker": "o", "linestyle": "none", "markeredgewidth": 0, "rasterized": True}


def sample_sections(sample: PaperSample, config: Config, figures: Path) -> list[Section]:
    """Return the three sections, and save their figures."""
    return [
        _galaxies_section(sample, figures),
        _splits_section(sample, config, figures),
        _audit_section(sample, config),
    ]


def spread_cells(values: np.ndarray) -> list[str]:
    """Return the cells under `SPREAD_HEADER`: the median, the interquartile range and the central 68% range."""
    p16, p25, p50, p75, p84 = (f"{value:.2f}" for value in np.quantile(values, [0.16, 0.25, 0.5, 0.75, 0.84]))
    return [p50, f"{p25} to {p75}", f"{p16} to {p84}"]


def column_label(column: str) -> str:
    """Return a column's name, short enough for an axis."""
    return "proxy" if column == PROXY else column


def _galaxies_section(sample: PaperSample, figures: Path) -> Section:
    """Describe the sample, as sections 2.6 to 2.9 do."""
    n_galaxies = len(sample.pixel)
    n_good = sample.has_good_photometry.sum()
    blue_edge, red_edge = GREEN_VALLEY_G_I
    return Section(
        "Galaxies",
        [
            f"The sample is all {n_galaxies:,} ALFALFA detections of Durbala et al. (2020), as in the paper's released "
            f"table. Only the {n_good:,} with good photometry have an absolute magnitude, a colour and a stellar "
            "mass. The processed table fills the other rows with the medians of the training rows. iMAG is an "
            "absolute magnitude, Ag and Ai are slopes of the correction for dust inside the galaxy, and the proxy "
            "is iMAG + 2.5 ln(1 + b/a).",
            _measured_gas_fractions_table(sample),
            _availability_table(sample),
            save_figure(
                _correlation_figure(sample),
                figures / "correlations",
                "Correlations in the processed table. Dist is not one of the paper's eight inputs. A few errors of "
                "tens of magnitudes dominate the two error columns.",
            ),
            save_figure(
                _distributions_figure(sample),
                figures / "distributions",
                "The eight inputs and the target, over their central 99.6%. Dwarfs have Ag = Ai = 0.",
            ),
            save_figure(
                _colour_mass_figure(sample),
                figures / "colour_mass",
                "Colour, corrected for internal dust, against stellar mass. The catalogue has no morphology, so "
                f"specific SFR stands in for it, divided at log(SFR/M*) = {QUIESCENT_LOG_SSFR_PER_YR} per year; the "
                "SFR is GSWLC's, else from the NUV, else from 22 μm. Kernel-density contours hold 20, 40, 60, 80 and "
                f"95% of the galaxies, and the rest are dots. Lines at g−i = {blue_edge} and {red_edge} are a rough "
                "guide to the green valley.",
            ),
        ],
    )


def _measured_gas_fractions_table(sample: PaperSample) -> PageTable:
    """Tabulate the spread of the measured gas fractions, under the figures that section 2.6 reports."""
    log_gas_fractions = {
        "processed table": sample.log_gas_fraction,
        "with a measured M*": sample.log_gas_fraction[np.isfinite(sample.columns[STELLAR_MASS])],
    }
    rows = [["log(G/S)", "as the paper reports", "31,501", "0.12", "-0.34 to 0.52", "-0.54 to 0.69"]]
    for label, values in log_gas_fractions.items():
        rows.append(["log(G/S)", label, f"{len(values):,}", *spread_cells(values)])
    for label, values in log_gas_fractions.items():
        rows.append(["G/S", label, f"{len(values):,}", *spread_cells(10**values)])
    return PageTable(["Quantity", "Sample", "N", *SPREAD_HEADER], rows, "Measured gas fractions, M_HI/M*.")


def _availability_table(sample: PaperSample) -> PageTable:
    """Tabulate how many galaxies have a value in each column."""
    table = sample.full_table()
    rows = [
        [name, f"{len(table) - column.null_count:,}", f"{1 - column.null_count / len(table):.1%}"]
        for name, column in zip(table.column_names, table.columns, strict=True)
    ]
    return PageTable(["Column", "Galaxies", "Share"], rows, "Each column's availability in the full table", folded=True)


@styled
def _correlation_figure(sample: PaperSample) -> Figure:
    """Draw Figure 2: the Pearson correlations between the columns of the processed table."""
    names = [*TABLE_1_INPUTS, "Dist", TARGET]
    correlations = np.corrcoef([sample.filled_column(name) for name in names])
    figure, (ax,) = panel_grid()
    figure.set_size_inches(5, 4.1)
    image = ax.pcolormesh(correlations, cmap="RdBu_r", vmin=-1, vmax=1)
    for (row, column), value in np.ndenumerate(correlations):
        text = f"{value:z.2f}".replace("-", "−")
        colour = "white" if abs(value) > 0.6 else "black"
        ax.text(column + 0.5, row + 0.5, text, ha="center", va="center", color=colour, fontsize=7.5, in_layout=False)
    labels = [column_label(name) for name in names]
    cell_centres = np.arange(len(names)) + 0.5
    ax.set_xticks(cell_centres, labels, rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(cell_centres, labels)
    ax.tick_params(length=0)
    ax.invert_yaxis()
    figure.colorbar(image, label="Pearson correlation")
    return figure


@styled
def _distributions_figure(sample: PaperSample) -> Figure:
    """Draw Figure 3: a histogram of each input and the target, with the filled values showing behind the measured."""
    names = (*TABLE_1_INPUTS, TARGET)
    figure, axes = panel_grid(len(names), aspect=0.68)
    for ax, name in zip(axes, names, strict=True):
        filled = sample.filled_column(name)
        low, high = np.quantile(filled, CENTRAL_QUANTILES)
        # The catalogue has two decimals, so each of up to about 50 bins holds a whole number of hundredths.
        bin_width = np.ceil((high - low) / 0.5) / 100
        edges = np.arange(round(low, 2) - 0.005, high + bin_width, bin_width)
        for values, colour, label in (filled, ORANGE, "filled"), (sample.columns[name], SKY, "measured"):
            counts, _ = np.histogram(values[np.isfinite(values)], edges)
            ax.stairs(counts / (len(values) * bin_width), edges, fill=True, color=colour, label=label)
        ax.set_xlabel(column_label(name))
    figure.supylabel("Density", fontsize="medium")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


@styled
def _colour_mass_figure(sample: PaperSample) -> Figure:
    """Draw Figure 4: g−i against stellar mass for all galaxies, early types and late types.

    The catalogue has no morphology, so specific star formation rate stands in for it.
    """
    log_mstar = sample.columns[STELLAR_MASS]
    g_i = sample.columns[COLOUR]
    log_sfr = sample.columns["logSFRG"]
    for fallback in ("logSFRN", "logSFR22"):
        log_sfr = np.where(np.isnan(log_sfr), sample.columns[fallback], log_sfr)
    log_ssfr = log_sfr - log_mstar
    is_measured = np.isfinite(log_mstar) & np.isfinite(g_i)
    subsamples = {
        "All galaxies": (is_measured, "Greys"),
        "Low specific SFR, for early types": (is_measured & (log_ssfr < QUIESCENT_LOG_SSFR_PER_YR), "Oranges"),
        "High specific SFR, for late types": (is_measured & (log_ssfr >= QUIESCENT_LOG_SSFR_PER_YR), "Blues"),
    }
    figure = Figure(figsize=(PAGE_WIDTH_IN, 5.6), layout="constrained")
    axes = figure.subplot_mosaic("AABB;.CC.").values()
    for ax, (title, (selected, colour_map)) in zip(axes, subsamples.items(), strict=True):
        _draw_density_contours(ax, log_mstar[selected], g_i[selected], colour_map)
        ax.hlines(GREEN_VALLEY_G_I, *LOG_MSTAR_RANGE, color=GREEN, linewidth=0.9)
        ax.set(title=f"{title} ({selected.sum():,})", xlabel=LOG_MSTAR, ylabel="$g-i$ (mag)")
        ax.set(xlim=LOG_MSTAR_RANGE, ylim=G_I_RANGE)
    return figure


def _draw_density_contours(ax: Axes, log_mstar: np.ndarray, g_i: np.ndarray, colour_map: str) -> None:
    """Draw contours that enclose fixed fractions of the galaxies, and a dot for each galaxy outside them all.

    The density is a binned Gaussian kernel estimate with Scott's bandwidth, which in two dimensions is σ N^(−1/6).
    """
    ranges = (LOG_MSTAR_RANGE, G_I_RANGE)
    counts, *edges = np.histogram2d(log_mstar, g_i, DENSITY_GRID_CELLS, ranges)
    positions_in_cells = [
        (values - low) / (high - low) * DENSITY_GRID_CELLS - 0.5
        for values, (low, high) in zip((log_mstar, g_i), ranges, strict=True)
    ]
    bandwidths_in_cells = [positions.std() * len(positions) ** (-1 / 6) for positions in positions_in_cells]
    density = gaussian_filter(counts, bandwidths_in_cells)
    density_at_galaxies = map_coordinates(density, positions_in_cells, order=1)
    levels = np.quantile(density_at_galaxies, 1 - np.array(CONTOUR_ENCLOSED_FRACTIONS))
    cell_centres = [(axis_edges[1:] + axis_edges[:-1]) / 2 for axis_edges in edges]
    outside = density_at_galaxies < levels[0]
    ax.plot(log_mstar[outside], g_i[outside], color=GREY, markersize=1.3, **_DOT_STYLE)
    ax.contourf(*cell_centres, density.T, [*levels, density.max()], cmap=colour_map, vmin=-0.2 * density.max())
    ax.contour(*cell_centres, density.T, levels, colors="black", linewidths=0.4)


def _splits_section(sample: PaperSample, config: Config, figures: Path) -> Section:
    """Describe the random split and the sky holdout (sections 2.10 and 2.17)."""
    sky = config.sky_holdout
    rows = sample.rows_by_split("sky")
    return Section(
        "Splits",
        [
            f"The random split uses seed {config.seed}. The sky holdout is the {len(sample.withheld_pixels)} HEALPix "
            f"pixels of Nside {sky.nside} whose centres lie at RA {sky.ra_deg[0]:g}° to {sky.ra_deg[1]:g}° and Dec "
            f"{sky.dec_deg[0]:g}° to {sky.dec_deg[1]:g}°. For that experiment each model is fitted afresh to the "
            f"{len(rows['training']):,} training galaxies outside the region, and stopped on the "
            f"{len(rows['validation']):,} validation galaxies outside it. Filling and scaling always come from "
            "a fit's own training rows.",
            save_figure(_sky_figure(sample), figures / "sky_splits", "The random split and the withheld pixels."),
        ],
    )


@styled
def _sky_figure(sample: PaperSample) -> Figure:
    """Draw the galaxies of each split on the sky, and outline the withheld pixels."""

    def degrees_from_cut(ra_deg: np.ndarray) -> np.ndarray:
        return (ra_deg - SKY_MAP_CUT_RA_DEG) % 360

    figure, (ax,) = panel_grid()
    figure.set_size_inches(PAGE_WIDTH_IN, 2.6)
    x_deg = degrees_from_cut(sample.columns["RAdeg"])
    dec_deg = sample.columns["DEdeg"]
    for (split, rows), colour in zip(sample.rows_by_split("test").items(), ("0.7", SKY, BLUE), strict=True):
        ax.plot(x_deg[rows], dec_deg[rows], color=colour, markersize=1, label=f"{split} ({len(rows):,})", **_DOT_STYLE)
    outline_ra_deg, outline_dec_deg = pixel_outlines(sample.withheld_pixels, sample.nside, 4)
    # Each outline moves as a whole with its first point, so that one which crosses the cut stays in one piece.
    first_ra_deg = outline_ra_deg[:, :1]
    outline_x_deg = outline_ra_deg + degrees_from_cut(first_ra_deg) - first_ra_deg
    outlines = ax.fill(outline_x_deg.T, outline_dec_deg.T, fill=False, edgecolor=ORANGE, linewidth=0.9)
    outlines[0].set_label(f"sky holdout ({sample.in_sky_holdout.sum():,})")
    ticks_deg = np.arange(0, 360, 30)
    ax.set_xticks(degrees_from_cut(ticks_deg), [f"{tick}°" for tick in ticks_deg])
    ax.set(xlim=(335, 25), ylim=(-6, 39), xlabel="Right ascension", ylabel="Declination (deg)")
    figure.legend(loc="outside upper center", ncols=4, markerscale=5)
    return figure


def _audit_section(sample: PaperSample, config: Config) -> Section:
    """Report the feature audit (section 2.14): how much distance the inputs carry, and which columns are refused."""
    correlation = np.corrcoef(np.log10(sample.columns["Dist"]), sample.columns[TARGET])[0, 1]
    refused = [[name, leak_reason(name)] for name in sample.full_table().column_names if leak_reason(name)]
    return Section(
        "Feature audit",
        [
            f"In a flux-limited sample, distance reveals the least mass that could be detected: here log distance and "
            f"log M_HI correlate at {correlation:.2f}. Luminosity, stellar mass and SFR were all computed from a "
            "distance, so they carry much of it. Dist and RVel come from the 21 cm line's redshift, not its "
            "strength, and an optical redshift would serve as well, so they are allowed.",
            _distance_recovery_table(sample, config),
            PageTable(["Column", "Reason"], refused, "The columns that the configuration refuses as inputs."),
        ],
    )


def _distance_recovery_table(sample: PaperSample, config: Config) -> PageTable:
    """Tabulate how well a plane and boosted trees recover log distance from each input set."""
    rows = []
    for inputs, input_set in config.input_sets.items():
        values = np.column_stack([sample.columns[column] for column in input_set.columns])
        low, high = np.nanquantile(values[sample.split.training], CENTRAL_QUANTILES, axis=0)
        scores = measure_distance_leak(np.clip(values, low, high), sample.columns["Dist"], sample.split, config.seed)
        rows.append([inputs, ", ".join(input_set.columns), *(f"{score:.3f}" for score in scores)])
    header = ["Inputs", "Columns", "R², linear", "R², trees", "RMSE, trees (dex)"]
    return PageTable(header, rows, "How well each input set predicts log distance, on validation rows.")
