"""Check census's mass function: simulated flux-limited surveys of a known one, and ECO against ALFALFA's."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from astropy.cosmology import FlatLambdaCDM

import hifrac
from benchmarks.census_check import INTERVALS
from benchmarks.markdown import run_parts, show

TRUTH = {"log_m_star": 9.8, "alpha": -1.35, "log_phi_star": -2.3}
COSMOLOGY = FlatLambdaCDM(70, 0.3)
LIMIT_MAG = 17.77
# The extent of ECO's positions, and the velocities within its buffer.
ECO_RA_DEG, ECO_DEC_DEG, ECO_CZ_KMS = (130.05, 237.45), (-1.0, 49.85), (3000, 7000)


class FluxLimited(NamedTuple):
    """A simulated survey to LIMIT_MAG, of galaxies that follow the mass function TRUTH."""

    redshifts: tuple[float, float]
    area_deg2: float
    error_dex: float
    bright_mag: float = 0

    def observe(self, rng: np.random.Generator) -> pa.Table:
        """Return its catalogue. Spectra are power laws, light follows HI loosely, and every HI mass is measured."""
        z_grid = np.linspace(*self.redshifts, 500)
        mass_grid = np.linspace(7, 11.5, 901)
        volumes = COSMOLOGY.comoving_volume(z_grid).value * self.area_deg2 / 41_253
        x = 10 ** (mass_grid - TRUTH["log_m_star"])
        phi = np.log(10) * 10 ** TRUTH["log_phi_star"] * x ** (TRUTH["alpha"] + 1) * np.exp(-x)
        densities = np.append(0, np.cumsum((phi[1:] + phi[:-1]) / 2 * np.diff(mass_grid)))
        n = rng.poisson(densities[-1] * np.ptp(volumes))
        volume_within = rng.uniform(volumes[0], volumes[-1], n)
        z = np.interp(volume_within, volumes, z_grid)
        modulus = np.interp(volume_within, volumes, COSMOLOGY.distmod(z_grid).value)
        log_mhi = np.interp(rng.uniform(0, densities[-1], n), densities, mass_grid)
        absmag_r = -19 - 2.8 * (log_mhi - 9.3) + rng.normal(0, 0.8, n)
        g_r = rng.uniform(0.35, 0.8, n)
        mag_r = absmag_r + modulus + 2.5 * (g_r / 0.3 - 1) * np.log10(1 + z)
        measured = log_mhi + rng.normal(0, self.error_dex, n)
        columns = {"redshift": z, "mag_r": mag_r, "mag_g": mag_r + g_r, "log_mhi": measured}
        return pa.table(columns | {"log_mhi_err": np.full(n, self.error_dex)}).filter(
            (mag_r < LIMIT_MAG) & (mag_r > self.bright_mag)
        )

    def census(self, seed: int) -> hifrac.Census:
        table = self.observe(np.random.default_rng(seed))
        return hifrac.census(
            table, magnitude_limit=LIMIT_MAG, area=self.area_deg2, columns={"ebv": "0"}, draws=200, seed=seed
        )


SURVEYS = [
    FluxLimited((0.005, 0.05), 500, 0.05),
    FluxLimited((0.02, 0.05), 2000, 0.1),
    FluxLimited((0.02, 0.05), 2000, 0.1, 14.5),
    FluxLimited((0.01, 0.25), 50, 0.05),
]


def simulations(n_trials: int = 100) -> None:
    """Print the bias, scatter and coverage of the Schechter fit for each simulated survey."""
    rows = []
    for survey in SURVEYS:
        results = [survey.census(seed) for seed in range(n_trials)]
        fits = [result.schechter for result in results if result.schechter]
        cells = []
        for name, truth in TRUTH.items():
            coverage = (
                np.mean([fit[name + low] < truth < fit[name + high] for fit in fits]) for low, high in INTERVALS
            )
            errors = np.array([fit[name] - truth for fit in fits])
            cells.append("{:+.3f} ± {:.3f}; {:.0%}, {:.0%}".format(errors.mean(), errors.std(), *coverage))
        described = "z = {} to {}, ".format(*survey.redshifts) + f"{survey.area_deg2:,} deg², {survey.error_dex} dex"
        if survey.bright_mag:
            described += f", r > {survey.bright_mag}"
        lowest = np.median([fit["log_mhi_low"] for fit in fits])
        rows.append([described, f"{results[0].overall['n']:,}", f"{len(fits)} of {n_trials}", f"{lowest:g}", *cells])
    header = ["Survey and HI error", "Galaxies", "Fitted", "Complete from", "log M*", "α", "log φ*"]
    show("Fit less truth, and how often the 68% and 95% intervals hold it", header, rows)


def eco() -> None:
    """Print ECO's mass function over ALFALFA's, each galaxy predicted by a model that was fitted without it."""
    from benchmarks.cross_fitted import CrossFitted, survey_table
    from benchmarks.held_out import survey

    table = survey_table("eco", np.ones(len(survey("eco")), bool))
    area_deg2 = float(np.ptp(ECO_RA_DEG) * np.degrees(np.ptp(np.sin(np.radians(ECO_DEC_DEG)))))
    options = {"magnitude_limit": LIMIT_MAG, "area": area_deg2, "redshift_range": np.divide(ECO_CZ_KMS, 299_792.458)}
    result = hifrac.census(table, model=CrossFitted(), **options)
    rows = [
        [f"{row['log_mhi_low']:.2f} to {row['log_mhi_high']:.2f}", f"{row['n']:,.0f}",
         "{:.2f} ({:.2f} to {:.2f})".format(*(row[end] / row["phi_alfalfa"] for end in ("phi", "phi_p16", "phi_p84")))]
        for row in result.mass_function.to_pylist()
        if row["status"] == "complete"
    ]  # fmt: skip
    show("ECO's complete bins, from optical data alone", ["log M_HI", "Galaxies", "φ over ALFALFA's (68%)"], rows)
    print(result)


if __name__ == "__main__":
    run_parts(__doc__, {"simulations": simulations, "eco": eco})
