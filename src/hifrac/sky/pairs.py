"""Pairs of nearby positions on the sphere, and the plain match that recognises one galaxy in two tables."""

from dataclasses import dataclass

import numpy as np

ARCSEC = np.pi / 180 / 3600
NO_MATCH = -1


@dataclass(frozen=True)
class Pairs:
    first: np.ndarray  # row in the first table
    second: np.ndarray  # row in the second
    separation_arcsec: np.ndarray

    def __getitem__(self, keep: np.ndarray) -> "Pairs":
        return Pairs(self.first[keep], self.second[keep], self.separation_arcsec[keep])


def unit_vectors(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Shape (n, 3), from degrees. Working in these makes RA = 0 and the poles ordinary places."""
    ra, dec = np.radians(ra), np.radians(dec)
    cos_dec = np.cos(dec)
    return np.stack([cos_dec * np.cos(ra), cos_dec * np.sin(ra), np.sin(dec)], axis=-1)


def chord(angle_arcsec: float | np.ndarray) -> np.ndarray:
    return 2 * np.sin(np.minimum(np.multiply(angle_arcsec, ARCSEC), np.pi) / 2)


def angle_arcsec(chords: np.ndarray) -> np.ndarray:
    return 2 * np.arcsin(np.minimum(chords / 2, 1)) / ARCSEC


def pairs_within(
    ra_1: np.ndarray, dec_1: np.ndarray, ra_2: np.ndarray, dec_2: np.ndarray, radius_arcsec: float
) -> Pairs:
    """Every pair closer than the radius. A row with no position is in no pair."""
    from scipy.spatial import KDTree

    rows_1, rows_2 = np.flatnonzero(np.isfinite(ra_1 + dec_1)), np.flatnonzero(np.isfinite(ra_2 + dec_2))
    tree_1 = KDTree(unit_vectors(ra_1[rows_1], dec_1[rows_1]), balanced_tree=False)
    tree_2 = KDTree(unit_vectors(ra_2[rows_2], dec_2[rows_2]), balanced_tree=False)
    found = tree_1.sparse_distance_matrix(tree_2, chord(radius_arcsec), output_type="ndarray")
    return Pairs(rows_1[found["i"]], rows_2[found["j"]], angle_arcsec(found["v"]))


def one_to_one(pairs: Pairs, best_first: np.ndarray) -> np.ndarray:
    """Indices of the pairs that are kept when each, in this order, claims its two rows if both are free."""
    kept = [best_first[:0]]
    while best_first.size:
        first, second = pairs.first[best_first], pairs.second[best_first]
        wins = _is_first_of_its_value(first) & _is_first_of_its_value(second)
        kept.append(best_first[wins])
        best_first = best_first[~(np.isin(first, first[wins]) | np.isin(second, second[wins]))]
    return np.concatenate(kept)


def same_galaxies(
    first: tuple[np.ndarray, np.ndarray, np.ndarray],
    second: tuple[np.ndarray, np.ndarray, np.ndarray],
    *,
    radius_arcsec: float = 15.0,
    velocity_kms: float = 500.0,
) -> np.ndarray:
    """For each row of `first`, the row of `second` that is the same galaxy, or NO_MATCH.

    Each table is (ra, dec, cz_kms), with optical positions. The closest pairs are made first, and no
    row is used twice. A NaN velocity agrees with any other.
    """
    pairs = pairs_within(*first[:2], *second[:2], radius_arcsec)
    offset_kms = abs(first[2][pairs.first] - second[2][pairs.second])
    agrees = ~(offset_kms > velocity_kms)
    pairs = pairs[agrees]
    kept = pairs[one_to_one(pairs, np.lexsort((offset_kms[agrees], pairs.separation_arcsec)))]
    rows = np.full(len(first[0]), NO_MATCH)
    rows[kept.first] = kept.second
    return rows


def _is_first_of_its_value(values: np.ndarray) -> np.ndarray:
    is_first = np.zeros(len(values), bool)
    is_first[np.unique(values, return_index=True)[1]] = True
    return is_first
