"""Append to each galaxy what ALFALFA, or another HI survey, saw there."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from hifrac.catalogues.hi_columns import ALFALFA
from hifrac.catalogues.loading import load_catalog
from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.errors import HifracError
from hifrac.galaxies.features import derive
from hifrac.progress import notes
from hifrac.surveys.alfalfa_match import match_alfalfa
from hifrac.surveys.counterparts import find_counterparts
from hifrac.surveys.hi_catalog import MAX_ERROR_ARCSEC, check_name, default_name, read_hi_catalog
from hifrac.surveys.hi_records import HiRecord, best_of, in_order
from hifrac.surveys.match_checks import MatchCheck, PositionColumns
from hifrac.surveys.outputs import ALFALFA_COLUMNS, HI_CATALOG_COLUMNS, Matched, match_columns
from hifrac.surveys.precision import MAX_REDSHIFT_ERROR, galaxy_errors
from hifrac.surveys.same_galaxy import find_duplicates
from hifrac.surveys.table_hi import held_records
from hifrac.tables.memory import Catalog, is_path
from hifrac.tables.new_columns import count_flags


@takes_reading_options
def match(
    catalog: Catalog,
    output: str | os.PathLike | None = None,
    *,
    hi_catalog: Catalog | None = None,
    hi_columns: Mapping[str, str] | None = None,
    hi_name: str | None = None,
    position_error: float | str | None = None,
    beam: float | None = None,
    galaxy_error: float = 0.0,
    redshift_error: float = 0.0,
    centroids: bool = False,
    check: bool = True,
    **options: Unpack[ReadingOptions],
) -> Any:
    """Append what ALFALFA, or another HI survey, saw at each galaxy, and combine it with the table's HI data.

    Parameters
    ----------
    catalog : path, or astropy, pandas or Arrow table
        The galaxies.
    output : path, optional
        The file to write. Its extension picks the format.
    {reading options}
    hi_catalog : path or table, optional
        HI sources to match to, in place of ALFALFA's.
    hi_columns : mapping of str to str, optional
        `columns` for `hi_catalog`, which may also name its ``flux_jy_kms``, ``flux_err_jy_kms`` and ``w50_kms``.
    hi_name : str, optional
        Its name in the output, by default that of its file. An earlier match under this name is replaced.
    position_error : float or str, optional
        The error of `hi_catalog`'s positions, in arcseconds per axis, or the name of its column.
    beam : float, optional
        Its beam's FWHM in arcseconds. The default is ten position errors.
    galaxy_error : float
        The error of the galaxies' own positions, in arcseconds per axis, where it is well over one.
    redshift_error : float
        The error of their redshifts, in z, where they are photometric and no column gives it.
    centroids : bool
        Use ALFALFA's HI centroids, and not its optical identifications.
    check : bool
        Stop where the match shows that positions or redshifts are plainly wrong.

    Returns
    -------
    table or int
        The table with the match columns, of the kind given (astropy for a path); with `output`, the number of rows.

    Examples
    --------
    >>> import pandas as pd
    >>> galaxies = pd.DataFrame({"ra": [50.002, 51.0], "dec": -40.0, "cz_kms": 3020.0})
    >>> sources = pd.DataFrame({"ra": [50.0], "dec": -40.0, "cz_kms": 3000.0, "flux_jy_kms": 4.2})
    >>> list(hifrac.match(galaxies, hi_catalog=sources, position_error=20)["hi_status"])
    ['detected', 'unmatched']
    """
    if hi_catalog is None and (hi_columns or hi_name or position_error is not None or beam is not None):
        raise HifracError("--position-error, --beam, --hi-column and --hi-name describe a --hi-catalog; give one too.")
    if hi_catalog is not None and centroids:
        raise HifracError("--centroids applies to ALFALFA only; leave it out with --hi-catalog.")
    if hi_catalog is not None and position_error is None:
        raise HifracError("--hi-catalog needs --position-error: its error per axis in arcseconds, or a column.")
    if not 0 <= galaxy_error <= MAX_ERROR_ARCSEC:
        raise HifracError(f"--galaxy-error takes 0 to {MAX_ERROR_ARCSEC:.0f} arcseconds; got {galaxy_error}.")
    if not 0 <= redshift_error <= MAX_REDSHIFT_ERROR:
        raise HifracError(f"--redshift-error takes 0 to {MAX_REDSHIFT_ERROR:g}, in z; got {redshift_error}.")
    if hi_name is not None:
        check_name(hi_name)

    loaded = load_catalog(catalog, options, output=output, need=("position", "optional hi"))
    # Without a position, a star or a quasar takes no source, confuses none, and repeats no galaxy.
    measurements = loaded.measurements
    if measurements.is_not_galaxy is not None:
        ra = np.where(measurements.is_not_galaxy, np.nan, measurements.filled(measurements.ra_deg.value))
        measurements = replace(measurements, ra_deg=replace(measurements.ra_deg, value=ra))
        loaded = replace(loaded, measurements=measurements)
    galaxies = derive(measurements)
    duplicates = find_duplicates(measurements.without_hi())
    records = {name: duplicates.pooled(record) for name, record in held_records(loaded, galaxies).items()}
    duplicates.announce()
    galaxies, errors = replace(galaxies, ra=duplicates.hidden(galaxies.ra)), galaxy_errors(loaded, redshift_error)
    checks = MatchCheck(PositionColumns.of(loaded, loaded.name or "the table", "--column"), galaxies, errors)

    found: Any
    if hi_catalog is None or position_error is None:
        found = match_alfalfa(
            galaxies,
            centroids=centroids,
            position_error_arcsec=galaxy_error,
            errors=errors,
            inspect=checks.inspect if check else None,
        )
        duplicates.copy_to_repeats(found)
        records[ALFALFA] = _record(found)
        latest, against = ALFALFA_COLUMNS, "ALFALFA alpha.100 (Haynes et al. 2018)"
    else:
        sources, as_read = read_hi_catalog(
            hi_catalog,
            position_error,
            hi_columns or {},
            beam_arcsec=beam,
            galaxy_error_arcsec=galaxy_error,
            output=output,
        )
        found = find_counterparts(
            galaxies, sources, errors, replace(checks, catalog=as_read).inspect if check else None
        )
        duplicates.copy_to_repeats(found)
        record = _record(found)
        records[name := hi_name or default_name(hi_catalog, record, records)] = record
        latest, against = HI_CATALOG_COLUMNS, str(hi_catalog) if is_path(hi_catalog) else "a table in memory"
        notes.info("This survey is called %s. Galaxies that it does not list get no limit from it.", name)

    records = in_order(records)
    outputs = match_columns(latest, records, loaded.header.names)
    new = outputs.table(Matched(found, duplicates.repeats, records, best_of(records, loaded.n_rows)))
    _summarise(new, len(records))
    if output is None:
        return loaded.extended(outputs, new)
    loaded.write(output, outputs, new, {"hifrac_match": against, "hifrac_columns": loaded.reading.describe()})
    return loaded.n_rows


def _record(found: Any) -> HiRecord:
    return HiRecord(
        found.log_mhi,
        found.log_mhi_err,
        found.log_mhi_limit,
        found.detected,
        found.source,
        found.flags,
        found.distance_mpc,
    )


def _summarise(new: pa.Table, n_surveys: int) -> None:
    counted = {"Galaxies": new.column(0), "Flags": new["match_flags"]}
    for title, column in (counted | ({"Best HI from": new["log_mhi_survey"]} if n_surveys > 1 else {})).items():
        if totals := count_flags(column):
            notes.info("%s: %s.", title, ", ".join(f"{totals[word]:,} {word}" for word in sorted(totals)))
