"""The public catalogues whose photometry the model of spectra is fitted to, and their apertures' offsets."""

from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import numpy as np

from hifrac.catalogues.loading import load_catalog
from hifrac.cosmology import luminosity_distance_mpc
from hifrac.fitting.spectra import Magnitudes, fit_magnitudes
from hifrac.galaxies.bands import APERTURES, USUAL_FILTERS
from hifrac.galaxies.distances import find_distances
from hifrac.galaxies.features import FEATURES, derive, prepare_measurements
from hifrac.galaxies.k_correction import G_R, MASS_DEX_PER_MAG, REST_FRAME, Aperture, Observable, Spectra
from hifrac.galaxies.measurements import Measured, Measurements, or_else
from hifrac.galaxies.photometry import observed_photometry
from hifrac.sky.crossmatch import one_to_one, pairs_within
from hifrac.surveys.download import fetch

ATLAS_FIELDS = ("nsa/A2052_NSAmastertable.fits", "nsa/MKW11_NSAmastertable.fits")
SGA_NGC = "ngcs/data/sga2020_catalog_of_ngcs.parquet"  # inside the package ngcs
# Each aperture is measured against all those before it.
CATALOGUES = {
    "sdss": ("sdss/sdss_lowz.csv", "xgass/xGASS_representative_sample.fits"),
    "resolve": ("resolve/RESOLVE_DR4_accepted.csv",),
    "eco": ("eco/eco_dr1.csv",),
    "sga": ("sga/combxSGA.fits", SGA_NGC),
    "nsa": (*ATLAS_FIELDS, "virgo/nsa_mstar.virgo.fits"),
    "dustpedia": ("dustpedia/DustPedia_Aperture_Photometry_2.2.csv",),
    "hyperleda": ("virgo/hyperleda-finn-24Feb20.csv",),
    "lvg": ("lvg/lvg_table1.dat",),
    "mightee": ("mightee/MIGHTEE_HI_COSMOS_catalogue.csv",),
}
# Their g−r only follows from other bands, too roughly to show a colour term or to measure another's colours by.
WITHOUT_G_R = ("eco", "hyperleda", "lvg")
# Whose galaxies shape the spectra, and the most that each gives.
SPECTRA_FROM = (*CATALOGUES["sdss"][:1], *CATALOGUES["resolve"], CATALOGUES["nsa"][-1], *CATALOGUES["dustpedia"])
MOST_GALAXIES, FEWEST_BANDS, LARGEST_ERROR_MAG = 1500, 5, 0.3
# For a catalogue that has no redshifts. Its galaxies are all nearby.
NEARBY_REDSHIFT = 0.005
SAME_GALAXY_ARCSEC = 8.0
# Prior widths of each offset, and of its slope with g−r, in units of the quantity's scatter between catalogues.
SHIFT_PRIOR, SLOPE_PRIOR, CLIP_SIGMAS = 1.0, 2.0, 3.0
LEAST_SCATTER_MAG, PIVOT_G_R = 0.03, 0.6
_COMPARED = (*REST_FRAME, "log_r50_kpc")


def is_held_out(ra: np.ndarray) -> np.ndarray:
    """Strips of sky whose galaxies set no aperture, and so can test them."""
    return ra % 1 < 0.3


@cache
def read(name: str) -> Measurements:
    path = Path(str(distribution("ngcs").locate_file(name))) if name == SGA_NGC else fetch(name)
    return load_catalog(path, need=("position",), quiet=True).measurements


def _magnitudes(name: str) -> Magnitudes:
    measurements = prepare_measurements(read(name))
    measured = observed_photometry(replace(measurements, photometric_system=None)).measured
    bands = [measured.get(Observable("mag", band), Measured()) for band in USUAL_FILTERS]
    values = np.transpose([measurements.filled(band.value) for band in bands])
    errors = np.transpose([measurements.filled(or_else(band.error, 0)) for band in bands])
    values = np.where(
        errors < LARGEST_ERROR_MAG, values + [one.ab_offset_mag for one in USUAL_FILTERS.values()], np.nan
    )
    rows = np.flatnonzero(np.isfinite(values).sum(axis=1) >= FEWEST_BANDS)
    rows = np.random.default_rng(0).permutation(rows)[:MOST_GALAXIES]
    redshift = measurements.filled(or_else(measurements.redshift.value, NEARBY_REDSHIFT))
    return Magnitudes(values[rows], errors[rows], redshift[rows].clip(0).astype(float))


@dataclass(frozen=True)
class _Seen:
    """Galaxies' _COMPARED quantities, (galaxies, quantities), all as if at one distance."""

    ra: np.ndarray
    dec: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, names: tuple[str, ...], spectra: Spectra) -> "_Seen":
        parts = []
        for name in names:
            measurements = read(name)
            place = find_distances(prepare_measurements(measurements))
            redshift = or_else(place.redshift, NEARBY_REDSHIFT).astype(float)
            distance_mpc = luminosity_distance_mpc(redshift)
            as_they_stand = replace(
                measurements,
                redshift=Measured(redshift, measurements.redshift.error),
                distance_mpc=Measured(distance_mpc, measurements.distance_mpc.error),
                aperture=np.zeros(len(measurements), np.int8),
            )
            galaxies = derive(as_they_stand, spectra)
            values = galaxies.feature_matrices(_COMPARED)[0]
            values -= np.outer([FEATURES[key].per_dex_of_distance for key in _COMPARED], np.log10(distance_mpc))
            values[G_R] = or_else(values[G_R], galaxies.colour)
            parts.append((galaxies.ra, galaxies.dec, values.T))
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def _line(g_r: np.ndarray, difference: np.ndarray) -> tuple[np.ndarray, float]:
    """A robust line through the differences, as (shift, slope), and the variance of its mean."""
    known = np.isfinite(difference)
    design = np.column_stack([np.ones(known.sum()), np.nan_to_num(g_r[known] - PIVOT_G_R)])
    if not len(difference := difference[known]):
        return np.zeros(2), np.inf
    line = np.array([np.median(difference), 0])
    for _ in range(5):
        residuals = abs(difference - design @ line)
        scatter = max(1.4826 * np.median(residuals), LEAST_SCATTER_MAG)
        kept = residuals < CLIP_SIGMAS * scatter
        inverse = np.linalg.inv(design[kept].T @ design[kept] + np.diag([SHIFT_PRIOR**-2, SLOPE_PRIOR**-2]))
        line = inverse @ design[kept].T @ difference[kept]
    return np.array([line[0] - PIVOT_G_R * line[1], line[1]]), scatter**2 * inverse[0, 0]


def _measured(own: _Seen, placed: list[_Seen], has_g_r: bool) -> tuple[Aperture, int]:
    ours, theirs = [], []
    for other in placed:
        pairs = pairs_within(own.ra, own.dec, other.ra, other.dec, SAME_GALAXY_ARCSEC)
        pairs = pairs[one_to_one(pairs, np.argsort(pairs.separation_arcsec))]
        pairs = pairs[~is_held_out(own.ra[pairs.first])]
        ours.append(own.values[pairs.first])
        theirs.append(other.values[pairs.second])
    own_values, reference = np.concatenate(ours), np.concatenate(theirs)
    # The mean of the two colours, since either one's noise would tilt each line.
    g_r = or_else((own_values + reference)[:, G_R] / 2, own_values[:, G_R])
    g_r = g_r if has_g_r else np.full(len(g_r), PIVOT_G_R)
    *differences, in_size = (reference - own_values).T
    lines, variances = zip(*(_line(g_r, difference) for difference in differences), strict=True)
    size_dex = round(float(_line(np.full(len(in_size), PIVOT_G_R), in_size)[0][0]), 4)
    error_dex = np.sqrt(
        sum(dex**2 * variance for dex, variance in zip(MASS_DEX_PER_MAG, variances, strict=True) if dex)
    )
    shift, slope = np.transpose(lines)
    slope = slope / (1 - slope[G_R] / 2)  # It is applied to the catalogue's own g−r.
    shift, slope = (tuple(part.round(4).tolist()) for part in (shift + slope * shift[G_R] / 2, slope))
    return Aperture(shift, slope, round(float(error_dex), 3), size_dex), len(reference)


def fit_spectra() -> tuple[Spectra, dict[str, int]]:
    """The whole model, and the number of pairs of measurements behind each aperture."""
    galaxies = Magnitudes(*map(np.concatenate, zip(*map(_magnitudes, SPECTRA_FROM), strict=True)))
    plain = Spectra(fit_magnitudes(galaxies), dict.fromkeys(APERTURES, Aperture()))
    apertures, n_pairs, placed = {"sdss": Aperture()}, {}, [_Seen.of(CATALOGUES["sdss"], plain)]
    for name, files in [*CATALOGUES.items()][1:]:
        own = _Seen.of(files, plain)
        apertures[name], n_pairs[name] = _measured(own, placed, name not in WITHOUT_G_R)
        aperture, g_r = apertures[name], or_else(own.values[:, G_R, None], PIVOT_G_R)
        values = own.values + (*aperture.shift, aperture.size_dex) + g_r * (*aperture.slope, 0)
        if name in WITHOUT_G_R:
            values[:, 1:-1] = np.nan
        placed.append(_Seen(own.ra, own.dec, values))
    # Any other catalogue may be as far off as these are.
    offsets_dex = [MASS_DEX_PER_MAG @ (apertures[k].shift + PIVOT_G_R * np.array(apertures[k].slope)) for k in n_pairs]
    unmeasured = Aperture(error_dex=round(float(np.sqrt(np.mean(np.square(offsets_dex)))), 3))
    measured = {name: one for name, one in apertures.items() if one.error_dex < unmeasured.error_dex}
    return Spectra(plain.magnitudes, {name: measured.get(name, unmeasured) for name in APERTURES}), n_pairs
