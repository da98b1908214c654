"""The HI mass function: its bins, which of them can be trusted, and a Schechter function through those."""

from dataclasses import dataclass, field

import numpy as np

from hifrac.totals.knowledge import HIPosterior
from hifrac.totals.outputs import quantile_columns
from hifrac.totals.schechter import ALFALFA_SCHECHTER, Schechter, fit_schechter
from hifrac.totals.weights import Weights

MASS_STEP_DEX = 0.25
MASS_EDGES = np.arange(6, 11.6, MASS_STEP_DEX)
N_BINS = len(MASS_EDGES) - 1
BRIGHTEST_MAG, MAG_STEP, N_MAGS = -25.0, 0.1, 180
# What is taken to lie beyond a sample's faint end: each 0.8 mag has this many times the galaxies of the last
# (α = −1.3), with one bin less HI.
SLICE_STEPS, SLICE_GROWTH = 8, 1.25
FEWEST_IN_SLICE, SHARE_OF_PEAK = 20, 0.85
# Vmax vanishes towards the most luminous galaxy that a bright limit lets in, so the last steps are not relied on.
MARGIN_STEPS = 2
LEAST_BEND = 0.3  # of a luminosity function's natural logarithm, from slice to slice, towards its bright end
LEAST_COMPLETENESS, MOST_PRIOR_SHARE, FEWEST_GALAXIES = 0.9, 0.25, 3
FEWEST_BINS, LEAST_FITTED_SHARE = 4, 0.9


def _slots(draws: np.ndarray) -> np.ndarray:
    """Each value's bin, from 1, with a slot at each end for those outside."""
    return np.clip((draws - np.float32(MASS_EDGES[0])) / MASS_STEP_DEX + 1, 0, N_BINS + 1).astype(np.intp)


def weight_by_mass(draws: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Shaped (bins, draws)."""
    n_draws = draws.shape[1]
    cells = _slots(draws) * n_draws + np.arange(n_draws)
    return np.bincount(cells.ravel(), np.repeat(weights, n_draws), (N_BINS + 2) * n_draws).reshape(-1, n_draws)[1:-1]


@dataclass(frozen=True)
class BinContents:
    """Means over a few draws. `by_mass` has, for each bin, the number of galaxies and the sums of their squared weight,
    of the weight that rests on the prior, of all weight, and of the variance of measurements."""

    by_mass: np.ndarray
    n_by_luminosity: np.ndarray
    weight_by_both: np.ndarray  # (luminosities, bins and a slot at each end)

    @classmethod
    def of(
        cls, known: HIPosterior, rows: np.ndarray, draws: np.ndarray, weights: np.ndarray, log_floor: np.ndarray
    ) -> "BinContents":
        """`log_floor` is the least mass that the model's training surveys could see."""
        slots, n_draws, measured = _slots(draws), draws.shape[1], known.measured[rows, None]
        weights, variance = weights[:, None], measured * known.mixture.sigmas[rows, 0, :1] ** 2

        def mean(cells: np.ndarray, values: np.ndarray, n_cells: int) -> np.ndarray:
            return np.bincount(cells.ravel(), np.broadcast_to(values, cells.shape).ravel(), n_cells) / n_draws

        on_prior = weights * (~measured & (draws < log_floor[:, None]))
        by_mass = [
            mean(slots, each, N_BINS + 2)[1:-1] for each in (weights > 0, weights**2, on_prior, weights, variance)
        ]
        galaxies = known.galaxies
        # A stellar mass stands in for a missing luminosity, as for a galaxy of typical colour.
        absmag, from_mass = galaxies.feature_matrices(["absmag_r"])[0][0][rows], 1.5 - 2.2 * galaxies.log_mstar[rows]
        steps = (np.where(np.isnan(absmag), from_mass, absmag) - BRIGHTEST_MAG) / MAG_STEP
        step = np.nan_to_num(steps).clip(0, N_MAGS - 1).astype(np.intp)
        both = mean(step[:, None] * (N_BINS + 2) + slots, weights, N_MAGS * (N_BINS + 2))
        return cls(np.array(by_mass), np.bincount(step, minlength=N_MAGS), both.reshape(N_MAGS, -1))

    def __add__(self, other: "BinContents") -> "BinContents":
        return BinContents(
            *(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    def too_faint(self) -> np.ndarray:
        """The weight that each bin would gain, were the luminosity function to go on from where it peaks."""
        in_slices = (
            np.convolve(values[1:], np.ones(SLICE_STEPS), "valid")
            for values in (self.n_by_luminosity, self.weight_by_both.sum(axis=1))
        )
        n, weight = in_slices
        weight = np.where(n >= min(FEWEST_IN_SLICE, n.max()), weight, 0)
        if not weight.any():
            return np.full(N_BINS, np.nan)
        start = 1 + np.flatnonzero(weight >= SHARE_OF_PEAK * weight.max())[-1]
        last, fainter = (part.sum(axis=0)[1:-1] for part in np.split(self.weight_by_both[start:], [SLICE_STEPS]))
        beyond = np.array([last[b + 1 :] @ SLICE_GROWTH ** np.arange(1, N_BINS - b) for b in range(N_BINS)])
        return np.maximum(beyond - fainter, 0)

    def too_luminous(self, brightest_absmag_r: float) -> np.ndarray:
        """The weight that each bin would gain, were the luminosity function to bend on past that magnitude."""
        if brightest_absmag_r < BRIGHTEST_MAG:
            return np.zeros(N_BINS)
        start = round((brightest_absmag_r - BRIGHTEST_MAG) / MAG_STEP) + MARGIN_STEPS
        parts = np.split(self.weight_by_both, start + SLICE_STEPS * np.arange(4))
        brighter, *slices = (part.sum(axis=0)[1:-1] for part in parts[:4])
        if not (totals := np.sum(slices, axis=1)).all():
            return np.zeros(N_BINS)
        slope, slope_before = -np.diff(np.log(totals))
        steps = np.arange(1, N_BINS)
        growth = np.exp(np.cumsum(slope - steps * max(slope_before - slope, LEAST_BEND)))
        return np.maximum(np.convolve(slices[0], np.append(0, growth))[:N_BINS] - brighter, 0)


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return part / np.where(whole > 0, whole, np.nan)


@dataclass(frozen=True)
class MassFunction:
    bins: dict[str, np.ndarray] = field(repr=False)
    schechter: dict[str, np.ndarray] | None  # one row
    fitted: Schechter | None = field(repr=False)  # for each draw
    why_no_fit: str = ""


def _status(n: np.ndarray, completeness: np.ndarray, at_faint_end: np.ndarray, prior_share: np.ndarray) -> np.ndarray:
    # Below a bin that lacks faint galaxies, none can be complete.
    lacking = np.logical_or.accumulate(((at_faint_end < LEAST_COMPLETENESS) & (n >= FEWEST_GALAXIES))[::-1])[::-1]
    cases = {
        "prior": prior_share > MOST_PRIOR_SHARE,
        "incomplete": lacking | (completeness < LEAST_COMPLETENESS),
        "sparse": n < FEWEST_GALAXIES,
    }
    return np.select(list(cases.values()), list(cases), "complete").astype(object)


def mass_function(
    weights: np.ndarray, contents: BinContents, weight_scale: float, meaning: Weights, rng: np.random.Generator
) -> MassFunction:
    """`weights` is shaped (bins, draws), and `weight_scale` is its unit."""
    low, high, per_dex = MASS_EDGES[:-1], MASS_EDGES[1:], weight_scale / MASS_STEP_DEX
    n, squares, on_prior, total, variance = contents.by_mass
    phi, prior_share, with_faint = weights * per_dex, _ratio(on_prior, total), total + contents.too_faint()
    luminous = contents.too_luminous(meaning.volumes.brightest_absmag_r) if meaning.volumes else 0
    completeness = _ratio(total, with_faint + luminous)
    status = _status(n, completeness, _ratio(total, with_faint), prior_share)
    bins = {
        "log_mhi_low": low,
        "log_mhi_high": high,
        "n": n,
        **quantile_columns("phi", phi),
        "phi_poisson_err": np.sqrt(squares) * per_dex,
        "completeness": completeness.round(3),
        "prior_share": prior_share.round(3),
        "status": status,
        **({"phi_alfalfa": ALFALFA_SCHECHTER.in_bins(low, high)} if meaning.per_mpc3 else {}),
    }
    used = status == "complete"
    if used.sum() < FEWEST_BINS:
        return MassFunction(bins, None, None, f"it needs {FEWEST_BINS} complete bins, and there are {used.sum()}")
    # The galaxies are themselves a random sample, so each draw also gets the error of counting them.
    n_effective, per_galaxy = total[used] ** 2 / squares[used], per_dex * squares[used] / total[used]
    restored = 1 / np.nan_to_num(completeness[used], nan=1)  # Even a tenth missing would tilt the slope.
    counted = restored * phi[used].T * rng.gamma(n_effective, 1 / n_effective, (phi.shape[1], used.sum()))
    # A measurement's error blurs the function once, and its draws do so again.
    blur_dex = np.sqrt(2 * variance[used].sum() / n[used].sum())
    fits = np.array(fit_schechter(low[used], high[used], counted, restored * per_galaxy, blur_dex))
    found = np.isfinite(fits).all(axis=0)
    if found.mean() < LEAST_FITTED_SHARE:
        return MassFunction(bins, None, None, "the complete bins show no knee")
    fitted = Schechter(*fits[:, found])
    schechter = {"log_mhi_low": low[used][:1], "log_mhi_high": high[used][-1:]}
    for name, draws in zip(Schechter._fields, fits[:, found], strict=True):
        schechter |= quantile_columns(name, draws[None])
    bins["phi_schechter"] = np.median(fitted.in_bins(low, high), axis=0)
    return MassFunction(bins, schechter, fitted)
