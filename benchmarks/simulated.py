"""Simulated catalogues, for the examples, the tests and the speed benchmarks. No row is a real galaxy.

`python -m benchmarks.simulated` rewrites the files in examples/.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

import hifrac
from hifrac.cosmology import kpc_per_arcsec, luminosity_distance_mpc
from hifrac.galaxies.bands import USUAL_FILTERS
from hifrac.galaxies.k_correction import colour_at
from hifrac.galaxies.photometry import photometric_log_mstar

EXAMPLES = Path(__file__).parent.parent / "examples"


def skyserver_table(n_rows: int, seed: int = 0) -> pa.Table:
    """Blue and red galaxies at z = 0.012 to 0.05, under SkyServer's column names."""
    rng = np.random.default_rng(seed)

    def scatter(sigma: float) -> np.ndarray:
        return rng.normal(0, sigma, n_rows)

    redshift = rng.uniform(0.012**2, 0.05**2, n_rows) ** 0.5
    distance_mpc = luminosity_distance_mpc(redshift)
    modulus = 5 * np.log10(distance_mpc) + 25
    absmag_r = rng.triangular(-22.3, 17.7 - modulus, 17.7 - modulus)
    brightness = -19 - absmag_r
    red = rng.random(n_rows) < 0.27 + 0.09 * brightness
    g_r = np.where(red, 0.73 + 0.03 * brightness + scatter(0.03), 0.48 + 0.06 * brightness + scatter(0.08))
    from_r = {
        "u": colour_at("u_r", g_r) + scatter(0.08),
        "g": g_r,
        "r": 0 * g_r,
        "i": g_r - colour_at("g_i", g_r) + scatter(0.02),
        "z": scatter(0.04) - colour_at("r_z", g_r),
    }
    ebv = rng.uniform(0.01, 0.06, n_rows)
    r50_kpc = 10 ** (np.where(red, 0.18, 0.36) + 0.11 * brightness + scatter(0.12))
    r50_arcsec = r50_kpc / kpc_per_arcsec(distance_mpc, redshift)
    measured = {
        **{
            f"modelMag_{b}": absmag_r + modulus + offset + USUAL_FILTERS[b].extinction_per_ebv * ebv
            for b, offset in from_r.items()
        },
        **{f"extinction_{band}": USUAL_FILTERS[band].extinction_per_ebv * ebv for band in from_r},
        "petroR50_r": r50_arcsec,
        "petroR90_r": r50_arcsec * (np.where(red, 2.85, 2.35) + scatter(0.18)),
        "expAB_r": rng.uniform(0.25, 0.98, n_rows),
        "lgm_tot_p50": photometric_log_mstar(absmag_r, g_r) + scatter(0.06),
    }
    return pa.table(
        {
            "objID": 9_000_000_000_000_000_001 + np.arange(n_rows),
            "ra": rng.uniform(140, 230, n_rows).round(5),
            "dec": rng.uniform(2, 32, n_rows).round(5),
            "z": redshift.round(6),
            **{name: values.round(3) for name, values in measured.items()},
        }
    )


def with_hi_survey(table: pa.Table, seed: int = 0) -> pa.Table:
    """Add a pointed survey's measurements and limits, with the true masses drawn from the shipped model."""
    rng = np.random.default_rng(seed)
    log_mhi = hifrac.load().distribution(table).rvs(random_state=rng) + rng.normal(0, 0.05, len(table))
    limit = 8.5 + 2 * np.log10(table["z"].to_numpy() / 0.03)
    detected = log_mhi > limit
    return (
        table.append_column("log_mhi", pa.array(log_mhi.round(2), mask=~detected))
        .append_column("log_mhi_err", pa.array(np.full(len(table), 0.05), mask=~detected))
        .append_column("log_mhi_limit", pa.array(limit.round(2), mask=detected))
    )


def main() -> None:
    options = csv.WriteOptions(quoting_header="none")
    with (EXAMPLES / "skyserver_simulated.csv").open("wb") as file:
        file.write(b"#Table1\n")
        csv.write_csv(skyserver_table(40, seed=1), file, options)
    csv.write_csv(with_hi_survey(skyserver_table(600, seed=2)), EXAMPLES / "survey_simulated.csv", options)


if __name__ == "__main__":
    main()
