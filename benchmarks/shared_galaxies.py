"""Recognise one galaxy in two optical catalogues."""

import numpy as np

from hifrac.sky.crossmatch import NO_MATCH, one_to_one, pairs_within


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
