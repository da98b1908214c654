"""Refit the shipped model of galaxy spectra and apertures, from the public catalogues. Then rebuild the models."""

from hifrac.galaxies.k_correction import REST_FRAME, SHIPPED_SPECTRA
from hifrac.surveys.calibration_catalogues import PIVOT_G_R, fit_spectra

if __name__ == "__main__":
    spectra, n_pairs = fit_spectra()
    SHIPPED_SPECTRA.write_bytes(spectra.to_bytes())
    print(f"Added to reach SDSS's magnitudes, at g−r = {PIVOT_G_R}:", *REST_FRAME, "log_r50")
    for name, aperture in spectra.apertures.items():
        offsets = (
            f"{shift + PIVOT_G_R * slope:+.3f}" for shift, slope in zip(aperture.shift, aperture.slope, strict=True)
        )
        print(
            f"{name:12}{n_pairs.get(name, 0):6} pairs ",
            *offsets,
            f"{aperture.size_dex:+.3f}  ± {aperture.error_dex:.3f} dex in HI",
        )
