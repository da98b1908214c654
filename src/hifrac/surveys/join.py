"""Several surveys as one, with each galaxy counted once and never by its outcome."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from hifrac.sky.crossmatch import linked_groups, pairs_within
from hifrac.surveys.same_galaxy import BETWEEN_SURVEYS_ARCSEC, SAME_GALAXY_KMS
from hifrac.surveys.survey import Survey


def galaxy_numbers(surveys: Sequence[Survey]) -> list[np.ndarray]:
    """For each survey's rows. Rows that agree in optical position and velocity are one galaxy."""
    ra, dec, cz_kms = (np.concatenate([getattr(s.galaxies, part) for s in surveys]) for part in ("ra", "dec", "cz_kms"))
    pairs = pairs_within(ra, dec, ra, dec, BETWEEN_SURVEYS_ARCSEC)
    pairs = pairs[~(abs(cz_kms[pairs.first] - cz_kms[pairs.second]) > SAME_GALAXY_KMS)]
    numbers = linked_groups(pairs.first, pairs.second, len(ra))
    return np.split(numbers, np.cumsum([len(survey) for survey in surveys])[:-1])


def first_rows(
    numbers: Sequence[np.ndarray], usable: Sequence[np.ndarray], without: ArrayLike = ()
) -> list[np.ndarray]:
    """Each survey's `usable` rows whose galaxy no earlier such row has, whatever that found, nor `without`."""
    taken, chosen = np.asarray(without, int), []
    for own, wanted in zip(numbers, usable, strict=True):
        rows = np.flatnonzero(wanted & ~np.isin(own, taken))
        chosen.append(np.sort(rows[np.unique(own[rows], return_index=True)[1]]))
        taken = np.append(taken, own[rows])
    return chosen
