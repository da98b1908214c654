"""Refit the classical relation of HI mass to D25 and type on the public surveys, and write it into the package."""

from hifrac.surveys.training_set import load_training_set
from hifrac.validation.expected_mass import CLASSICAL_JSON, fit_classical

if __name__ == "__main__":
    refit = fit_classical(load_training_set())
    CLASSICAL_JSON.write_text(refit.to_json())
    for name, line in (refit.log_mhi | refit.log_d25_kpc).items():
        print(f"{name:26} {line.intercept:7.3f} {line.slopes} ± {line.scatter_dex} dex, {line.n_galaxies} galaxies")
