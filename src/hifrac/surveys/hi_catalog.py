"""A user's own HI catalogue, read for matching."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np

from hifrac.catalogues.hi_columns import ALFALFA, OWN, UNNAMED_CATALOG
from hifrac.catalogues.loading import LoadedCatalog, load_catalog
from hifrac.errors import HifracError
from hifrac.galaxies.features import derive
from hifrac.galaxies.line import flux_from_log_mhi
from hifrac.progress import notes
from hifrac.sky.crossmatch import NO_MATCH, SourcePositions
from hifrac.surveys.counterparts import HiCatalog
from hifrac.surveys.hi_records import HiRecord
from hifrac.surveys.line_columns import has_line_column, in_hi_catalog, read_line_column
from hifrac.surveys.match_checks import PositionColumns
from hifrac.tables.memory import Catalog, is_path
from hifrac.tables.units import LINE_FLUX

# The inputs that only an HI catalogue has, with their units.
LINE_COLUMNS = {"flux_jy_kms": LINE_FLUX, "flux_err_jy_kms": LINE_FLUX, "w50_kms": "km/s"}
MAX_ERROR_ARCSEC, MAX_BEAM_ARCSEC = 900.0, 7200.0
# A centroid is usually good to a tenth of the beam, and one in ten is twice as far out as its error says.
BEAM_PER_ERROR = 10.0
WIDE_SHARE = 0.1
LONGEST_NAME = 24
SAME_MASS_DEX = 0.01


def read_hi_catalog(
    catalog: Catalog,
    position_error: float | str,
    columns: Mapping[str, str],
    *,
    beam_arcsec: float | None = None,
    galaxy_error_arcsec: float = 0.0,
    output: str | os.PathLike | None = None,
) -> tuple[HiCatalog, PositionColumns]:
    """`position_error` is per axis: arcseconds, or the name of a column."""
    if beam_arcsec is not None and not 0 < beam_arcsec <= MAX_BEAM_ARCSEC:
        raise HifracError(f"--beam takes a width in arcseconds, up to {MAX_BEAM_ARCSEC:.0f}; got {beam_arcsec}.")
    ordinary = {ours: theirs for ours, theirs in columns.items() if ours not in LINE_COLUMNS}
    try:
        loaded = load_catalog(catalog, {"columns": ordinary}, output=output, need=("position", "optional hi"))
    except HifracError as error:
        raise in_hi_catalog(error) from error
    # A mass that states no distance gives back its flux at the redshift's, and not at a group's.
    sources = derive(replace(loaded.measurements, use_environment=False))

    (flux, flux_limit), (flux_err, _), (w50_kms, _) = (
        read_line_column(
            loaded, columns.get(name, name), unit, f"--hi-column {name}=", columns if name == "flux_jy_kms" else None
        )
        if columns.get(name, has_line_column(loaded.header, name))
        else (np.full(loaded.n_rows, np.nan),) * 2
        for name, unit in LINE_COLUMNS.items()
    )
    has_flux = np.isfinite(flux)
    log_flux_err = np.where(has_flux, flux_err / flux / np.log(10), sources.log_mhi_err)
    from_mass, from_mass_limit = (
        flux_from_log_mhi(log_mass, sources.distance_mpc, sources.redshift)
        for log_mass in (sources.log_mhi, sources.log_mhi_limit)
    )
    # A mass beside a flux that is a limit was worked out from that limit.
    is_limit = np.isfinite(flux_limit) | (~has_flux & np.isnan(sources.log_mhi) & np.isfinite(sources.log_mhi_limit))
    flux = np.where(has_flux | is_limit, flux, from_mass)
    flux_limit = np.where(np.isfinite(flux_limit), flux_limit, from_mass_limit)
    if loaded.n_rows and np.isnan(np.fmax(flux, flux_limit)).all():
        notes.info(
            "The HI catalogue gave no flux, nor a mass with a distance, so log_mhi will be empty. "
            "Add --hi-column flux_jy_kms=NAME or --hi-column log_mhi=NAME."
        )

    error_arcsec, typical_arcsec = _position_errors(loaded, position_error)
    sigma_arcsec = np.hypot(error_arcsec[:, None] * [1, 2], galaxy_error_arcsec)
    weight = np.tile([1 - WIDE_SHARE, WIDE_SHARE], (loaded.n_rows, 1))
    positions = SourcePositions(sources.ra, sources.dec, sources.cz_kms, sigma_arcsec, weight)
    beam_arcsec = beam_arcsec or BEAM_PER_ERROR * typical_arcsec
    as_read = PositionColumns.of(loaded, "the HI catalogue", "--hi-column")
    read = HiCatalog(positions, w50_kms, flux, log_flux_err, sources.distance_mpc, beam_arcsec, flux_limit, ~is_limit)
    return read, as_read


def check_name(name: str) -> None:
    if name in (OWN, ALFALFA) or not re.fullmatch(f"[a-z0-9_]{{1,{LONGEST_NAME}}}", name):
        raise HifracError(
            f"--hi-name takes up to {LONGEST_NAME} small letters, digits and underscores, other than {OWN} and "
            f"{ALFALFA}; got {name!r}."
        )


def default_name(catalog: Catalog, found: HiRecord, earlier: Mapping[str, HiRecord]) -> str:
    """After its file. A different catalogue of the same name gets a number, so that neither is lost."""
    stem = Path(Path(catalog).name.removesuffix(".gz")).stem if is_path(catalog) else ""
    stem = "_".join(re.findall("[a-z0-9]+", stem.lower()))[: LONGEST_NAME - 3].rstrip("_") or UNNAMED_CATALOG
    names = (stem if number == 1 else f"{stem}_{number}" for number in count(1))
    return next(
        name for name in names if name not in (OWN, ALFALFA) and (name not in earlier or _repeats(found, earlier[name]))
    )


def _repeats(found: HiRecord, earlier: HiRecord) -> bool:
    """Whether it finds most of the earlier matches again, in the same rows and with the same masses and limits."""
    matched = earlier.detected | (earlier.source != NO_MATCH)
    again = matched & (found.source == earlier.source)
    other_limits = abs(found.log_mhi_limit - earlier.log_mhi_limit)[again & ~earlier.detected] > SAME_MASS_DEX
    same_masses = abs(found.log_mhi - earlier.log_mhi)[again & earlier.measured] <= SAME_MASS_DEX
    return bool((2 * again.sum() > matched.sum() and same_masses.all() and not other_limits.any()) or not matched.any())


def _position_errors(loaded: LoadedCatalog, position_error: float | str) -> tuple[np.ndarray, float]:
    """Each source's error and their median, which replaces any that is missing."""
    if isinstance(position_error, str):
        errors, _ = read_line_column(loaded, position_error, "arcsec", "--position-error ")
        known = errors[np.isfinite(errors)]
    else:
        errors, known = np.full(loaded.n_rows, float(position_error)), np.array([position_error])
    if not (known.size and known.min() > 0 and known.max() <= MAX_ERROR_ARCSEC):
        raise HifracError(
            f"--position-error must give errors above 0 and up to {MAX_ERROR_ARCSEC:.0f} arcseconds; "
            f"{position_error} does not."
        )
    typical = float(np.median(known))
    return np.nan_to_num(errors, nan=typical), typical
