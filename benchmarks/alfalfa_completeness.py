"""Measure how deep α.100 goes for galaxies with a known redshift, from where their counts roll off."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_ndtr, ndtr

from benchmarks.held_out import survey, validation_galaxies
from benchmarks.match_accuracy import optical_samples, true_galaxies
from hifrac.galaxies.line import FluxLimit
from hifrac.sky.crossmatch import NO_MATCH
from hifrac.surveys.alfalfa import (
    KNEE_LOG_WIDTH,
    LINE_LOG_FLUX_AT_1_KMS,
    MEDIAN_RMS_MJY,
    OWN_MASS_CORRECTION,
    detection_threshold,
    read_sources,
)
from hifrac.surveys.matching import match_alfalfa

FIT_RANGE_DEX = (-0.45, 0.35)


def log_completeness_line(log_w50: np.ndarray) -> np.ndarray:
    """log10 of the flux (Jy km/s) on Haynes et al.'s line, from which our completeness is measured."""
    return FluxLimit(LINE_LOG_FLUX_AT_1_KMS, KNEE_LOG_WIDTH, 0).log_flux(np.asarray(log_w50))


def fit_roll_off(excess_dex: np.ndarray) -> tuple[float, float]:
    """The 50% point and Gaussian width of the completeness, if the true counts are a power law in flux."""
    excess_dex = excess_dex[(excess_dex > FIT_RANGE_DEX[0]) & (excess_dex < FIT_RANGE_DEX[1])]
    grid = np.linspace(*FIT_RANGE_DEX, 200)

    def counts(excess: np.ndarray, slope: float, offset: float, width: float) -> np.ndarray:
        return np.exp(slope * excess) * (ndtr((excess - offset) / width) + 1e-3)

    def cost(shape: np.ndarray) -> float:
        return -np.log(counts(excess_dex, *shape) / counts(grid, *shape).mean()).sum()

    _, offset, width = minimize(cost, [-1, -0.1, 0.1], method="Nelder-Mead").x
    return offset, width


def fit_own_mass_correction() -> tuple[float, float]:
    """The shift and extra softness that best say which validation galaxies of known mass ALFALFA lists."""
    parts = []
    for name in ("xgass", "resolve"):
        galaxies = survey(name).galaxies
        match, (threshold, softness_dex) = match_alfalfa(galaxies), detection_threshold(galaxies)
        rows = validation_galaxies().mask(name) & match.is_unbiased & np.isfinite(galaxies.log_mhi)
        sign = np.where(np.isfinite(match.log_mhi), 1, -1)
        parts.append(np.array([galaxies.log_mhi - threshold, softness_dex, sign, galaxies.distance_mpc / 100])[:, rows])
    excess_dex, softness_dex, sign, remoteness = np.hstack(parts)
    shift, blur = OWN_MASS_CORRECTION
    excess_dex, variance = excess_dex + shift * remoteness, softness_dex**2 - blur**2

    def cost(trial: np.ndarray) -> float:
        return -log_ndtr(sign * (excess_dex - trial[0] * remoteness) / np.sqrt(variance + trial[1] ** 2)).sum()

    return tuple(minimize(cost, [0, 0.1], method="Nelder-Mead").x)


def main() -> None:
    sources = read_sources()
    log_flux_at_median_noise = np.log10(sources.flux_jy_kms * MEDIAN_RMS_MJY / sources.rms_mjy)
    excess_dex = log_flux_at_median_noise - log_completeness_line(np.log10(sources.w50_kms))
    for name, galaxies in optical_samples().items():
        offset, width = fit_roll_off(excess_dex[true_galaxies(sources, galaxies) != NO_MATCH])
        print(f"{name}: 50% complete at {offset:+.3f} dex from Haynes et al.'s line; roll-off {width:.3f} dex")
    print(
        "For a galaxy's own mass: shift {:+.3f} per 100 Mpc, extra softness {:.2f}".format(*fit_own_mass_correction())
    )


if __name__ == "__main__":
    main()
