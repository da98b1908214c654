"""Time the match of a million simulated galaxies to α.100, beside astropy's nearest-neighbour match."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from astropy.coordinates import SkyCoord, match_coordinates_sky
from pyarrow import parquet

import hifrac
from hifrac.galaxies.distances import LIGHT_SPEED_KMS
from hifrac.sky.crossmatch import crossmatch
from hifrac.surveys.alfalfa import Sources, read_sources
from hifrac.surveys.alfalfa_match import alfalfa_targets

N_GALAXIES = 1_000_000
REPEATS = 3


def simulated_galaxies(sources: Sources) -> pa.Table:
    """One galaxy at each source, and the rest spread over ALFALFA's spring sky, where matching costs most."""
    rng = np.random.default_rng(0)
    ra, dec, cz_kms = rng.uniform([112, 0, 1000], [248, 36, 18_000], (N_GALAXIES, 3)).T
    hosts = rng.choice(N_GALAXIES, len(sources), replace=False)
    ra[hosts] = np.where(np.isnan(sources.optical_ra), sources.ra, sources.optical_ra)
    dec[hosts] = np.where(np.isnan(sources.optical_dec), sources.dec, sources.optical_dec)
    cz_kms[hosts] = sources.cz_kms + rng.normal(0, 30, len(sources))
    log_mstar = rng.uniform(8, 11, N_GALAXIES)
    return pa.table({"ra": ra, "dec": dec, "redshift": cz_kms / LIGHT_SPEED_KMS, "log_mstar": log_mstar})


def least_seconds(job: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        job()
        times.append(time.perf_counter() - started)
    return min(times)


def main() -> None:
    sources = read_sources()
    table = simulated_galaxies(sources)
    ra, dec, redshift = (table[name].to_numpy() for name in ("ra", "dec", "redshift"))
    cz_kms = LIGHT_SPEED_KMS * redshift
    with tempfile.TemporaryDirectory() as folder:
        given, matched = Path(folder, "galaxies.parquet"), Path(folder, "matched.parquet")
        parquet.write_table(table, given)
        command = [sys.executable, "-m", "hifrac", "match", str(given), "-o", str(matched)]
        jobs: dict[str, Callable[[], object]] = {
            "astropy match_coordinates_sky: nearest position": lambda: match_coordinates_sky(
                SkyCoord(ra, dec, unit="deg"), SkyCoord(sources.ra, sources.dec, unit="deg")
            ),
            "hifrac crossmatch: probabilities, one to one": lambda: crossmatch(
                ra, dec, cz_kms, alfalfa_targets(sources)
            ),
            "hifrac.match: table to table, with limits": lambda: hifrac.match(table),
            "hifrac match: Parquet to Parquet, cold start": lambda: subprocess.run(
                command, check=True, capture_output=True
            ),
        }
        print(f"{N_GALAXIES:,} galaxies against {len(sources):,} sources; best of {REPEATS}")
        for name, job in jobs.items():
            print(f"{name:50}{least_seconds(job):6.2f} s")


if __name__ == "__main__":
    main()
