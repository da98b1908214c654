"""A place on the sky that the user names, and each galaxy's angle from it."""

from typing import Any, NamedTuple

import numpy as np

from hifrac.sky.positions import angle_arcsec, parse_place, unit_vectors

CENTRE_COLUMN = "centre_deg"


class Centre(NamedTuple):
    ra: float
    dec: float

    @classmethod
    def of(cls, given: Any) -> "Centre":
        return cls(*parse_place(given, "--centre"))

    def angle_deg(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        apart = unit_vectors(ra.astype(float), dec.astype(float)) - unit_vectors(*map(np.asarray, self))
        return angle_arcsec(np.linalg.norm(apart, axis=-1)) / 3600
