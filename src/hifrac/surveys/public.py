"""The public surveys that the shipped models learn from: one record and one reader for each."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hifrac.catalogues.loading import load_catalog
from hifrac.galaxies.features import derive
from hifrac.galaxies.measurements import Measurements
from hifrac.models.model_file import ModelFile
from hifrac.surveys import alfalfa, durbala
from hifrac.surveys.alfalfa_match import match_alfalfa
from hifrac.surveys.download import fetch
from hifrac.surveys.survey import Survey, read_survey, with_hi

# xGASS gives no errors. This is about Arecibo's flux calibration.
XGASS_ERROR_DEX = 0.05
# Telescopes differ by this much in flux, and authors in what they call a limit.
COMPILED_ERROR_DEX, COMPILED_SOFTNESS_DEX = 0.08, 0.1
DUSTPEDIA_FILES = (
    "dustpedia/DustPedia_Aperture_Photometry_2.2.csv",
    "dustpedia/DustPedia_HyperLEDA_Herschel.csv",
    "dustpedia/dustpedia_HI.csv",
)
HYPERLEDA_FILE = "virgo/hyperleda-finn-24Feb20.csv"
# A nearby galaxy brighter than these has an optical redshift, whatever its HI.
EVCC_COMPLETE_MAG_R, HYPERLEDA_COMPLETE_MAG_B = 14.5, 14.5


@dataclass(frozen=True)
class PublicSurvey:
    """`read` takes the name, which is the one that recipes use, and the first of the `files`."""

    name: str
    files: tuple[str, ...]  # keys of PUBLIC_FILES
    read: Callable[[str, Path], Survey]
    catalogue: str = ""  # the title under which a user's copy is recognised

    def load(self) -> Survey:
        return self.read(self.name, fetch(self.files[0]))


def _xgass(name: str, path: Path) -> Survey:
    """Catinella et al. 2018: selected by stellar mass alone, and observed down to a low gas fraction."""
    measurements = read_survey(path, raw=("HIconf_flag",))
    galaxies = derive(measurements)
    confused = measurements.extra_columns["HIconf_flag"] == 1
    # Leaving confused detections out would select on the outcome. The beam's total is a limit on each.
    log_mhi = np.where(confused, np.nan, galaxies.log_mhi)
    limit = np.where(confused, galaxies.log_mhi, galaxies.log_mhi_limit)
    return Survey(name, with_hi(measurements, log_mhi, XGASS_ERROR_DEX, limit), 0.0, ~confused)


def _resolve(name: str, path: Path) -> Survey:
    """Eckert et al. 2015, Stark et al. 2016: a complete volume, down to dwarfs, with deep HI data."""
    measurements = read_survey(path, raw=("confused",))
    galaxies = derive(measurements)
    confused = measurements.extra_columns["confused"] == 1
    has_hi = np.isfinite(galaxies.log_mhi) | np.isfinite(galaxies.log_mhi_limit)
    scored = has_hi & ~confused & _has_magnitude(measurements, "g") & _has_magnitude(measurements, "i")
    return Survey(
        name, with_hi(measurements, galaxies.log_mhi, galaxies.log_mhi_err, galaxies.log_mhi_limit), 0.0, scored
    )


def _has_magnitude(measurements: Measurements, band: str) -> np.ndarray:
    return np.isfinite(measurements.filled(measurements.magnitudes[band].value))


def _from_the_literature(name: str, measurements: Measurements) -> Survey:
    """A compilation of nearby galaxies, whose HI data come from many telescopes."""
    galaxies = derive(measurements)
    error = np.fmax(galaxies.log_mhi_err, COMPILED_ERROR_DEX)
    has_hi = np.isfinite(galaxies.log_mhi) | np.isfinite(galaxies.log_mhi_limit)
    measurements = with_hi(measurements, galaxies.log_mhi, error, galaxies.log_mhi_limit)
    return Survey(name, measurements, COMPILED_SOFTNESS_DEX, has_hi & np.isfinite(galaxies.log_mstar))


def _dustpedia(name: str, _: Path) -> Survey:
    """Clark et al. 2018, De Vis et al. 2019: large galaxies of every type that Herschel observed."""
    photometry, basic, hi = (load_catalog(fetch(file), need=(), quiet=True) for file in DUSTPEDIA_FILES)
    table = photometry.select(photometry.schema.names)
    for other in basic, hi:
        key, *names = other.schema.names
        wanted = [column for column in names if column.lower() not in map(str.lower, table.schema.names)]
        table = table.join(other.select([key, *wanted]), "name", key, use_threads=False)
    return _from_the_literature(name, read_survey(table.sort_by("name")))


def _local_volume(name: str, path: Path) -> Survey:
    """Karachentsev et al. 2013: every known galaxy within about 11 Mpc, most of them dwarfs."""
    return _from_the_literature(name, read_survey(path))


def _with_alfalfa(name: str, measurements: Measurements, is_optical: np.ndarray | bool = True) -> Survey:
    """Rows that HI may have brought into the sample compete for its sources, but get no HI data."""
    match = match_alfalfa(derive(measurements))
    fair = match.fair & is_optical
    log_mhi, limit = (np.where(fair, part, np.nan) for part in (match.log_mhi, match.log_mhi_limit))
    return Survey(name, with_hi(measurements, log_mhi, match.log_mhi_err, limit), match.softness_dex, fair)


def _matched_to_alfalfa(name: str, path: Path) -> Survey:
    """An optically selected sample with no HI data of its own."""
    return _with_alfalfa(name, read_survey(path))


def _evcc(name: str, path: Path) -> Survey:
    """Kim et al. 2014: Virgo and its outskirts. A faint galaxy with no SDSS spectrum may owe its redshift to HI."""
    from astropy.table import Table

    table = Table.read(path, format="ascii.cds", readme=str(fetch("evcc/ReadMe")))
    return _with_alfalfa(name, read_survey(table), ~table["cz"].mask | np.asarray(table["rmag"] < EVCC_COMPLETE_MAG_R))


def _hyperleda(name: str, path: Path) -> Survey:
    """Makarov et al. 2014: the bright galaxies, of every type. Its own HI has no limits, so ALFALFA's is used."""
    survey = _with_alfalfa(name, read_survey(path))
    bright = survey.measurements.filled(survey.measurements.magnitudes["b"].value) < HYPERLEDA_COMPLETE_MAG_B
    return Survey(name, survey.rows(bright), np.asarray(survey.softness_dex)[bright], survey.scored[bright])


# In order of precedence: the deepest HI data first, and catalogues of detections last.
PUBLIC_SURVEYS = {
    survey.name: survey
    for survey in (
        PublicSurvey("xgass", ("xgass/xGASS_representative_sample.fits",), _xgass, "xGASS"),
        PublicSurvey("resolve", ("resolve/RESOLVE_DR4_accepted.csv",), _resolve, "RESOLVE"),
        PublicSurvey("dustpedia", DUSTPEDIA_FILES, _dustpedia, "DustPedia"),
        PublicSurvey("local_volume", ("lvg/lvg_table1.dat",), _local_volume, "Local Volume"),
        PublicSurvey("sdss_lowz", ("sdss/sdss_lowz.csv", alfalfa.CATALOG), _matched_to_alfalfa),
        PublicSurvey("eco", ("eco/eco_dr1.csv", alfalfa.CATALOG), _matched_to_alfalfa, "ECO"),
        PublicSurvey("evcc", ("evcc/table2.dat", "evcc/ReadMe", alfalfa.CATALOG), _evcc, "EVCC"),
        PublicSurvey("sga", ("sga/combxSGA.fits", alfalfa.CATALOG), _matched_to_alfalfa),
        PublicSurvey("hyperleda", (HYPERLEDA_FILE, alfalfa.CATALOG), _hyperleda),
        PublicSurvey("durbala", durbala.FILES, durbala.read, "ALFALFA-SDSS"),
    )
}


def seen_in_training(file: ModelFile, catalogues: Sequence[str]) -> list[str]:
    """A caution, where a model is scored on one of the public surveys that it learnt from."""
    learnt = file.training.get("data_sha256", {})
    shared = [s.catalogue for s in PUBLIC_SURVEYS.values() if s.catalogue in catalogues and s.files[0] in learnt]
    return [f"{file.name} was trained on {name}, so its scores here flatter it." for name in shared]
