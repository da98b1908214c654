"""Match α.100's HI centroids to optical catalogues, with ALFALFA's own optical positions as the truth.

The centroid errors come from the autumn sky, which holds none of ECO.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from pyarrow import csv
from scipy.optimize import minimize

from benchmarks.shared_galaxies import same_galaxies
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.sky.crossmatch import NO_MATCH, Candidates, crossmatch, log_bayes_factor, pairs_within
from hifrac.sky.positions import angle_arcsec, unit_vectors
from hifrac.surveys.alfalfa import SEASON_BORDER_DEG, AlfalfaSources, read_sources, unwrapped_ra
from hifrac.surveys.downloads import fetch
from hifrac.surveys.matching import alfalfa_positions, centroid_sigma_arcsec

Places = tuple[np.ndarray, np.ndarray, np.ndarray]  # ra, dec, cz_kms
TRUTH_RADIUS_ARCSEC = 10.0


@dataclass(frozen=True)
class Score:
    completeness: float
    purity: float
    f1: float


def optical_samples() -> dict[str, Places]:
    """As the files give them: ECO's velocities are left in the Local Group's frame."""
    eco, sdss = (csv.read_csv(fetch(name)) for name in ("eco/eco_dr1.csv", "sdss/sdss_lowz.csv"))
    return {
        "ECO": (eco["radeg"].to_numpy(), eco["dedeg"].to_numpy(), eco["cz"].to_numpy()),
        "sdss_lowz": (sdss["ra"].to_numpy(), sdss["dec"].to_numpy(), LIGHT_SPEED_KMS * sdss["z"].to_numpy()),
    }


def true_galaxies(sources: AlfalfaSources, galaxies: Places) -> np.ndarray:
    """For each source, the galaxy at its optical position, whatever the velocities."""
    optical = sources.optical_ra, sources.optical_dec, sources.cz_kms
    return same_galaxies(optical, galaxies, radius_arcsec=TRUTH_RADIUS_ARCSEC, velocity_kms=np.inf)


def nearest_galaxies(sources: AlfalfaSources, galaxies: Places) -> np.ndarray:
    pairs = pairs_within(galaxies[0], galaxies[1], sources.ra, sources.dec, 90)
    pairs = pairs[abs(galaxies[2][pairs.first] - sources.cz_kms[pairs.second]) < 500]
    pairs = pairs[np.argsort(pairs.separation_arcsec)]
    matched, nearest = np.unique(pairs.second, return_index=True)
    rows = np.full(len(sources), NO_MATCH)
    rows[matched] = pairs.first[nearest]
    return rows


def chosen_galaxies(sources: AlfalfaSources, found: Candidates) -> np.ndarray:
    rows = np.full(len(sources), NO_MATCH)
    rows[found.pairs.second[found.chosen]] = found.pairs.first[found.chosen]
    return rows


def score(rows: np.ndarray, truth: np.ndarray) -> Score:
    n_found, n_true = np.sum(rows != NO_MATCH), np.sum(truth != NO_MATCH)
    n_right = np.sum((rows == truth) & (truth != NO_MATCH))
    return Score(n_right / n_true, n_right / n_found, 2 * n_right / (n_true + n_found))


def reliability(found: Candidates, truth: np.ndarray) -> list[tuple[float, float, int, float, float]]:
    """For each range of probability: its ends, its pairs, their mean probability and the share right."""
    right = truth[found.pairs.second] == found.pairs.first
    table = []
    for low, high in pairwise((0.01, 0.1, 0.3, 0.5, 0.7, 0.9, 0.99, 1.0)):
        rows = (found.probability > low) & (found.probability <= high)
        table.append((low, high, int(rows.sum()), found.probability[rows].mean(), right[rows].mean()))
    return table


def fit_centroid_errors(sources: AlfalfaSources) -> np.ndarray:
    """The three constants of `centroid_sigma_arcsec` and its wide component."""
    rows = np.isfinite(sources.optical_ra) & (unwrapped_ra(sources.ra) < SEASON_BORDER_DEG)
    chords = unit_vectors(sources.ra, sources.dec) - unit_vectors(sources.optical_ra, sources.optical_dec)
    offset = angle_arcsec(np.linalg.norm(chords[rows], axis=1))

    def cost(constants: np.ndarray) -> float:
        sigma, wide = centroid_sigma_arcsec(sources.snr[rows], *constants[:2]), constants[2]
        core, tail = (np.exp(log_bayes_factor(offset, width * sigma)) for width in (1, 2))
        # The constant keeps a few misidentified giants from setting the width.
        return -np.log((1 - wide) * core + wide * tail + 100).sum()

    return minimize(cost, [10, 100, 0.1], method="Nelder-Mead").x


def main() -> None:
    sources = read_sources()
    print("Centroid errors: pointing {:.1f}″, {:.1f}″ / (S/N), wide share {:.2f}".format(*fit_centroid_errors(sources)))
    for name, galaxies in optical_samples().items():
        truth = true_galaxies(sources, galaxies)
        found = crossmatch(*galaxies, alfalfa_positions(sources, centroids=True))
        print(f"\n{name}: {np.sum(truth != NO_MATCH):,} true pairs\n{'':34}completeness  purity      F1")
        for method, rows in {
            "nearest within 90″ and 500 km/s": nearest_galaxies(sources, galaxies),
            "hifrac, from HI centroids": chosen_galaxies(sources, found),
        }.items():
            result = score(rows, truth)
            print(f"{method:34}{result.completeness:12.4f}{result.purity:8.4f}{result.f1:8.4f}")
        print("probability   pairs   mean  right")
        for row in reliability(found, truth):
            print("{:4.2f} to {:4.2f} {:6d} {:6.3f} {:6.3f}".format(*row))


if __name__ == "__main__":
    main()
