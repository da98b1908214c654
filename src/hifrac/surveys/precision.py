"""How well a table gives each galaxy's position and velocity, by its declared errors and its evident rounding."""

from functools import reduce

import numpy as np

from hifrac.catalogues.loading import LoadedCatalog
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.progress import notes
from hifrac.sky.crossmatch import ROUGHEST_ARCSEC, GalaxyErrors
from hifrac.sky.positions import DEC_ROUNDING, RA_ROUNDING, Rounding
from hifrac.tables import units

# Decimals of z, or tens of km/s, both as redshifts. The finest steps are there to explain a precise table.
REDSHIFT = Rounding((1e-4, 1e-3, 1e-2, 0.1), 1e-7)
VELOCITY = Rounding(tuple(kms / LIGHT_SPEED_KMS for kms in (10, 100, 1000)), 1e-8)
# The match allows for errors as small as these in every catalogue.
USUAL_ARCSEC, USUAL_KMS = 1.5, 15.0
ROUGHEST_ON_ONE_AXIS_ARCSEC = 30.0
MAX_REDSHIFT_ERROR = 1.0


def galaxy_errors(loaded: LoadedCatalog, redshift_error: float = 0.0) -> GalaxyErrors:
    """`redshift_error` applies to every row that declares no larger one."""
    measurements = loaded.measurements
    ra = measurements.filled(measurements.ra_deg.value)
    dec = measurements.filled(measurements.dec_deg.value)
    arcsec = _rounding_arcsec(ra, dec)
    for key, declared in ("ra_err", measurements.ra_deg.error), ("dec_err", measurements.dec_deg.error):
        if declared is not None:
            arcsec = np.fmax(arcsec, _declared_arcsec(loaded, key, declared))
    kms = np.zeros(loaded.n_rows)
    if (redshift := measurements.redshift.value) is not None:
        sigmas = [REDSHIFT.sigma(redshift), VELOCITY.sigma(redshift), measurements.filled(measurements.redshift.error)]
        if np.any(sigma := reduce(np.fmax, sigmas, np.asarray(redshift_error))):
            kms = np.where(np.isfinite(redshift), LIGHT_SPEED_KMS * np.minimum(sigma, MAX_REDSHIFT_ERROR), 0)
    errors = GalaxyErrors(_above(arcsec, USUAL_ARCSEC), _above(kms, USUAL_KMS))
    for what, values, unit in ("positions", errors.position_arcsec, "″"), ("redshifts", errors.cz_kms, " km/s"):
        if len(rough := values[values > 0]):
            typical = f"{np.median(rough):,.0f}{unit}"
            notes.info("Allowing for errors or rounding of about %s in %s %s.", typical, f"{len(rough):,}", what)
    # Several rows at (0, 0) are rows without a position.
    if (at_origin := (ra == 0) & (dec == 0)).sum() > 1:
        errors.position_arcsec[at_origin] = np.inf
    return errors


def _above(errors: np.ndarray, usual: float) -> np.ndarray:
    return np.where(errors > usual, errors, 0) if errors.any() else errors


def _rounding_arcsec(ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """The larger of the two axes'. Very round values on one axis alone are a layout, such as a simulation's."""
    along, across = RA_ROUNDING.sigma(ra), DEC_ROUNDING.sigma(dec)
    if not (along.any() or across.any()):
        return along
    larger = 3600 * np.fmax(along * np.cos(np.radians(dec)), across)
    return np.where((np.minimum(along, across) > 0) | (larger < ROUGHEST_ON_ONE_AXIS_ARCSEC), larger, 0)


def _declared_arcsec(loaded: LoadedCatalog, key: str, errors: np.ndarray) -> np.ndarray:
    """With no unit it is in degrees like the position, unless that is more than any catalogue of galaxies has."""
    column = dict(loaded.reading.terms)[key].columns()[0]
    given = errors[errors > 0]
    if units.is_blank(loaded.header.unit(column)) and len(given) and 3600 * np.median(given) > ROUGHEST_ARCSEC:
        notes.info("%s has no unit, and is too large for degrees, so it is taken as arcseconds.", column)
        return errors
    return 3600 * errors
