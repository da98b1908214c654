"""The shipped model's far tails: how often early types hold any HI, and how many galaxies hold the most."""

import numpy as np

import hifrac
from benchmarks.held_out import survey
from benchmarks.markdown import show
from hifrac.catalogues.boundary import to_measurements
from hifrac.galaxies.measurements import Measurements
from hifrac.models.model import Model
from hifrac.totals.draws import draw_log_masses, stratified_normals
from hifrac.totals.posterior import HIPosterior

# ATLAS3D (Serra et al. 2012): early types of over 6e9 M☉, searched to limits of a few 1e6 to a few 1e7 M☉.
ATLAS3D_LEAST_LOG_MSTAR, ATLAS3D_LOG_LIMIT, ATLAS3D_LIMIT_SCATTER_DEX = 9.78, 7.0, 0.3
PASSIVE_NUV_R, EARLY_CONCENTRATION = 5.0, 2.6
LARGE_LOG_MASSES = (10.25, 10.5)
N_DRAWS = 1000


def _early_types() -> dict[str, Measurements]:
    """A red sequence, and the surveys' passive and concentrated galaxies. Those in clusters are few."""
    log_mstar = np.linspace(ATLAS3D_LEAST_LOG_MSTAR, 11.3, 50)
    sequence = {
        "log_mstar": log_mstar,
        "g_r": 0.74 + 0.06 * (log_mstar - 10),
        "nuv_r": 5.5 + 0.25 * (log_mstar - 10),
        "r50_kpc": 1.3 * 10 ** (0.48 * (log_mstar - 10)),
    }
    samples = {"A red sequence: mass, g−r, NUV−r, size": to_measurements(sequence)}
    for name in ("xgass", "resolve"):
        galaxies = survey(name).galaxies
        concentrated = galaxies.features["log_concentration"] > np.log10(EARLY_CONCENTRATION)
        chosen = concentrated & (galaxies.features["nuv_r"] > PASSIVE_NUV_R)
        samples[name] = survey(name).measurements[chosen & (galaxies.log_mstar > ATLAS3D_LEAST_LOG_MSTAR)].without_hi()
    return samples


def early_types(model: Model | None = None) -> None:
    model, rows = model or hifrac.load(), []
    for name, columns in _early_types().items():
        mixture = model.forecast(columns).mixture.broadened(ATLAS3D_LIMIT_SCATTER_DEX)
        shares = [np.nanmean(mixture.member(member).sf(ATLAS3D_LOG_LIMIT)) for member in range(mixture.n_members)]
        rows.append([name, f"{len(mixture):,}", f"{np.mean(shares):.0%}", f"{min(shares):.0%} to {max(shares):.0%}"])
    show("Early types at ATLAS3D's depth, where it found 40%", ["Galaxies", "Number", "Detected", "By member"], rows)


def most_massive(model: Model | None = None) -> None:
    """Each draw takes one member and one shared error for all galaxies, and adds ALFALFA's errors of measurement."""
    model, rng, rows = model or hifrac.load(), np.random.default_rng(0), []
    for name in ("eco", "sdss_lowz"):
        columns = survey(name).measurements[survey(name).scored]
        known = HIPosterior.from_forecast(model.forecast(columns.without_hi()))
        masses = draw_log_masses(known, stratified_normals(N_DRAWS, known.mixture.n_members, rng), rng)
        masses += np.nanmedian(columns.hi.log_mass.error) * rng.standard_normal(masses.shape, np.float32)
        for least in LARGE_LOG_MASSES:
            counts = (masses > least).sum(axis=0)
            low, high = np.quantile(counts, [0.025, 0.975])
            forecast = f"{counts.mean():.0f} ({low:.0f} to {high:.0f})"
            rows.append([name, f"{len(masses):,}", least, forecast, (columns.hi.log_mass.value > least).sum()])
    show("The top of the mass function", ["Sample", "Galaxies", "Above log M_HI", "Forecast (95%)", "ALFALFA"], rows)
