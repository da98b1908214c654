"""Time the match of a million simulated galaxies to α.100, beside astropy's nearest-neighbour match."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from astropy.coordinates import SkyCoord, match_coordinates_sky
from pyarrow import parquet

import hifrac
from benchmarks.markdown import show
from benchmarks.speed.measure import HIFRAC, in_new_process, least_seconds
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.sky.crossmatch import crossmatch
from hifrac.surveys.alfalfa import AlfalfaSources, read_sources
from hifrac.surveys.matching import alfalfa_positions

N_GALAXIES = 1_000_000


def simulated_galaxies(sources: AlfalfaSources) -> pa.Table:
    """One galaxy at each source, and the rest spread over ALFALFA's spring sky, where matching costs most."""
    rng = np.random.default_rng(0)
    ra, dec, cz_kms = rng.uniform([112, 0, 1000], [248, 36, 18_000], (N_GALAXIES, 3)).T
    hosts = rng.choice(N_GALAXIES, len(sources), replace=False)
    ra[hosts] = np.where(np.isnan(sources.optical_ra), sources.ra, sources.optical_ra)
    dec[hosts] = np.where(np.isnan(sources.optical_dec), sources.dec, sources.optical_dec)
    cz_kms[hosts] = sources.cz_kms + rng.normal(0, 30, len(sources))
    log_mstar = rng.uniform(8, 11, N_GALAXIES)
    return pa.table({"ra": ra, "dec": dec, "redshift": cz_kms / LIGHT_SPEED_KMS, "log_mstar": log_mstar})


def main() -> None:
    sources = read_sources()
    table = simulated_galaxies(sources)
    ra, dec, redshift = (table[name].to_numpy() for name in ("ra", "dec", "redshift"))
    cz_kms = LIGHT_SPEED_KMS * redshift
    with tempfile.TemporaryDirectory() as folder:
        given, matched = Path(folder, "galaxies.parquet"), Path(folder, "matched.parquet")
        parquet.write_table(table, given)
        jobs: dict[str, Callable[[], object]] = {
            "astropy match_coordinates_sky: nearest position": lambda: match_coordinates_sky(
                SkyCoord(ra, dec, unit="deg"), SkyCoord(sources.ra, sources.dec, unit="deg")
            ),
            "hifrac crossmatch: probabilities, one to one": lambda: crossmatch(
                ra, dec, cz_kms, alfalfa_positions(sources)
            ),
            "hifrac.match: table to table, with limits": lambda: hifrac.match(table),
        }
        rows = [[name, f"{least_seconds(job):.2f}", ""] for name, job in jobs.items()]
        used = in_new_process(*HIFRAC, "match", given, "-o", matched, repeats=2)
    rows.append(["hifrac match: Parquet to Parquet, cold start", f"{used.seconds:.2f}", f"{used.peak_mb:.0f}"])
    show(f"{N_GALAXIES:,} galaxies against {len(sources):,} sources", ["Job", "Seconds", "Peak MB"], rows)
