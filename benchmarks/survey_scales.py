"""The differences that remain between surveys once they are on one scale."""

from itertools import combinations

import numpy as np

from benchmarks.markdown import show
from benchmarks.shared_galaxies import same_galaxies
from hifrac.catalogues.boundary import to_inputs
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.features import FEATURES
from hifrac.sky.crossmatch import NO_MATCH
from hifrac.surveys.calibration_catalogues import APERTURE_FILES, SGA_NGC, read_photometry
from hifrac.surveys.training_set import load_training_set

LEAST_SHARED = 20


def shared_galaxies() -> None:
    """Where a survey has no stellar mass of its own, the difference tests the photometric one."""
    data, rows = load_training_set(), []
    for first, second in combinations(data.surveys, 2):
        _, ours, theirs = np.intersect1d(data.galaxy_ids[first], data.galaxy_ids[second], return_indices=True)
        a, b = (data.surveys[name].galaxies for name in (first, second))
        found = {name: a.features[name][ours] - b.features[name][theirs] for name in a.features.keys() & b.features}
        found.setdefault("log_mstar", a.log_mstar[ours] - b.log_mstar[theirs])
        found["log_mhi"] = a.log_mhi[ours] - b.log_mhi[theirs]
        medians = {name: f"{np.nanmedian(d):+.2f}" for name, d in found.items() if np.isfinite(d).sum() >= LEAST_SHARED}
        if medians:
            rows.append([f"{first} − {second}", len(ours), *(medians.get(name, "") for name in (*FEATURES, "log_mhi"))])
    show("Median differences", ["Surveys", "Shared", *FEATURES, "log_mhi"], rows)


def diameters() -> None:
    """Two catalogues have no D25 of their own, and their readers scale another diameter."""
    leda, rows = to_inputs(read_photometry(APERTURE_FILES["hyperleda"][0])), []
    for name in (SGA_NGC, *APERTURE_FILES["lvg"]):
        ours = to_inputs(read_photometry(name))
        partner = same_galaxies(*((one["ra"], one["dec"], one["redshift"] * LIGHT_SPEED_KMS) for one in (ours, leda)))
        ratio = (ours["d25_arcsec"] / leda["d25_arcsec"][partner])[partner != NO_MATCH]
        low, median, high = np.nanquantile(ratio, [0.16, 0.5, 0.84])
        rows.append([name, np.isfinite(ratio).sum(), f"{median:.2f}", f"{(high - low) / 2:.2f}"])
    show("D25 over HyperLeda's", ["Catalogue", "Galaxies", "Median", "Scatter"], rows)


if __name__ == "__main__":
    shared_galaxies()
    diameters()
