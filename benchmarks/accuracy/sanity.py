"""What the shipped model says where no measurement can check it."""

from itertools import product

import numpy as np
import pyarrow as pa

import hifrac
from benchmarks.markdown import show
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.k_correction import colour_at
from hifrac.galaxies.photometry import photometric_log_mstar
from hifrac.models.model import Model
from hifrac.surveys.downloads import fetch
from hifrac.surveys.public import read_survey
from hifrac.surveys.training_set import load_training_set

GRID_LOG_MSTAR = np.arange(8.0, 11.3, 0.25)
GRID_STEPS = 14
GRID_INPUTS = (
    ("log_mstar", "g_r"),
    ("log_mstar", "u_r"),
    ("log_mstar", "nuv_r"),
    ("absmag_r", "g_r"),
    ("absmag_r", "u_r", "g_r", "g_i"),
    ("absmag_r", "log_mstar", "g_r", "r50_arcsec"),
    ("absmag_r", "log_mstar", "nuv_r", "u_r", "g_r", "g_i", "r50_arcsec", "axis_ratio"),
)
OTHER_CATALOGUES = ("nsa/A2052_NSAmastertable.fits", "nsa/MKW11_NSAmastertable.fits", "alfalfa/a40.datafile3.csv")


def plausible_grid() -> pa.Table:
    """At each stellar mass, GRID_STEPS galaxies from the blue edge of the blue cloud to the red sequence."""
    log_mstar, step = np.array(list(product(GRID_LOG_MSTAR, np.linspace(0, 1, GRID_STEPS)))).T
    bluest, reddest = 0.2 + 0.12 * np.maximum(log_mstar - 8.5, 0), 0.65 + 0.075 * (log_mstar - 8)
    g_r, absmag_r = bluest + step * (reddest - bluest), np.full(len(step), -19.0)
    for _ in range(3):
        absmag_r += 2.5 * (photometric_log_mstar(absmag_r, g_r) - log_mstar)
    colours = {name: colour_at(name, g_r) for name in ("nuv_r", "u_r", "g_r", "g_i")}
    constants = {name: np.full(len(step), value) for name, value in (("distance_mpc", 100.0), ("axis_ratio", 0.6))}
    r50_arcsec = 10 ** (0.55 + 0.17 * (log_mstar - 9))
    return pa.table({"log_mstar": log_mstar, "absmag_r": absmag_r, "r50_arcsec": r50_arcsec, **colours, **constants})


def largest_gain(model: Model, names: tuple[str, ...]) -> float:
    """The most by which a galaxy's chance of passing a bluer one's median mass, at fixed stellar mass, exceeds a half.

    Medians themselves would not do: between the gas-rich and gas-poor peaks, a small chance moves one a long way.
    """
    mixture = model.distribution(plausible_grid().select([*names, "distance_mpc"]))
    lowest_bluer = np.minimum.accumulate(mixture.median().reshape(-1, GRID_STEPS), axis=1)
    return float(mixture.sf(lowest_bluer.ravel()).max() - 0.5)


def main() -> None:
    model, grid, rows = hifrac.load(), plausible_grid(), []
    for names in GRID_INPUTS:
        mixture = model.distribution(grid.select([*names, "distance_mpc"]))
        low, high = mixture.shifted(-grid["log_mstar"].to_numpy()).interval(0.95)
        rows.append([", ".join(names), f"{largest_gain(model, names):.1%}", f"{low.min():.1f}", f"{high.max():.1f}"])
    show("A grid of plausible galaxies", ["Inputs", "Largest gain", "Least 2.5% log G/S", "Greatest 97.5%"], rows)

    rows = []
    catalogues = {name: survey.measurements for name, survey in load_training_set().surveys.items()}
    for name, columns in (catalogues | {name: read_survey(fetch(name)) for name in OTHER_CATALOGUES}).items():
        forecast = model.forecast(columns)
        flagged = np.mean(forecast.flags & Flag.OUT_OF_DOMAIN > 0)
        greatest = np.nanmax(forecast.mixture.ppf(0.975)), np.log10(np.nanmax(forecast.mixture.linear_mean()))
        rows.append([name, f"{flagged:.2%}", *(f"{value:.2f}" for value in greatest)])
    show("Real catalogues", ["Catalogue", "Out of domain", "Greatest 97.5% quantile", "Greatest linear mean"], rows)
