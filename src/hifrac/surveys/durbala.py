"""The ALFALFA-SDSS catalogue (Durbala et al. 2020): optical data for ALFALFA's detections, and no others."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pyarrow import csv

from hifrac.catalogues.boundary import to_inputs, to_measurements
from hifrac.galaxies.features import derive
from hifrac.galaxies.line import log_mhi_from_flux
from hifrac.surveys import alfalfa, alfalfa_coverage
from hifrac.surveys.download import fetch
from hifrac.surveys.survey import Survey, read_survey, with_hi

if TYPE_CHECKING:
    from astropy.table import Table

README, TABLES = "durbala2020/ReadMe", ("durbala2020/table1.dat.gz", "durbala2020/table2.dat.gz")
ALPHA_40 = "alfalfa/a40.datafile3.csv"
FILES = (README, *TABLES, ALPHA_40, alfalfa.CATALOG)


def read_table() -> "Table":
    """Both tables side by side, as published: 31,501 rows in ascending AGC order."""
    from astropy.table import Table, join

    readme = str(fetch(README))
    return join(*(Table.read(fetch(name), format="ascii.cds", readme=readme) for name in TABLES), keys="AGC")


def _look_up(agc: np.ndarray, known_agc: np.ndarray, values: np.ndarray) -> np.ndarray:
    by_agc = np.full(max(agc.max(), known_agc.max()) + 1, np.nan)
    by_agc[known_agc] = values
    return by_agc[agc]


def read(name: str, _: Path) -> Survey:
    """Rows with good photometry. Only the blind sample has a known completeness, and so a `log_mhi_limit`."""
    table, sources = read_table(), alfalfa.read_sources()
    table = table[table["Flag"] == 1]
    agc = np.asarray(table["AGC"])
    inputs = to_inputs(read_survey(table))
    alpha_40 = csv.read_csv(fetch(ALPHA_40))
    inputs["u_r"] = _look_up(agc, alpha_40["AGCNr"].to_numpy(), alpha_40["uminusr"].to_numpy())
    # The mass is a function of the luminosity and colour, and the errors are those of a dust correction now undone.
    for key in ("log_mstar", "log_mstar_err", "g_i_err", "absmag_i_err"):
        inputs.pop(key, None)
    measurements = to_measurements(inputs)
    galaxies = derive(measurements)
    log_mhi = log_mhi_from_flux(
        _look_up(agc, sources.agc, sources.flux_jy_kms), galaxies.distance_mpc, galaxies.redshift
    )
    threshold, softness_dex = alfalfa.detection_threshold(galaxies, code_1_only=True)
    blind = (_look_up(agc, sources.agc, sources.code) == 1) & np.isfinite(log_mhi)
    blind &= alfalfa_coverage.observed(galaxies.ra, galaxies.dec, galaxies.cz_kms)
    error = _look_up(agc, sources.agc, sources.log_flux_err)
    measurements = with_hi(measurements, log_mhi, error, np.where(blind, threshold, np.nan))
    return Survey(name, measurements, softness_dex, np.isfinite(log_mhi), detections_only=True)
