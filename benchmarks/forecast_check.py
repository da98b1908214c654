"""Check the radiometer, the S/N formula and MIGHTEE's limit, and forecast ALFALFA in sky held out of training."""

import numpy as np
import pyarrow as pa

import hifrac
from benchmarks.cross_fitted import survey_table
from benchmarks.held_out import sky_region, survey
from hifrac.galaxies.line import log_line_width
from hifrac.observing.instruments import load_telescope
from hifrac.report.page import PageTable
from hifrac.surveys.alfalfa import read_sources, signal_to_noise

RECIPES = ("population", "alfalfa-detected")


def mightee_limit(w50_kms: float = 300, redshift: float = 0.07) -> float:
    """The mass with an even chance, among galaxies whose stellar masses give a range of line widths."""
    log_mstar = np.linspace(9.5, 11.2, 35)
    place = {"ra": 150 + np.arange(35) / 100, "dec": np.full(35, 2.2), "redshift": np.full(35, redshift)}
    table = pa.table(place | {"log_mstar": log_mstar, "axis_ratio": np.full(35, 0.5)})
    reach = hifrac.plan(table, survey="mightee").new_columns["plan_log_mhi_reach"].to_numpy()
    return float(np.interp(np.log10(w50_kms), log_line_width(log_mstar, reach, 0.5), reach))


def main() -> None:
    sources = read_sources()
    ratio = signal_to_noise(sources.flux_jy_kms, sources.w50_kms, sources.rms_mjy) / sources.snr
    print(f"GBT, 15 + 15 minutes, 10 km/s: {load_telescope('gbt').rms_mjy(15):.3f} mJy")
    print(f"S/N formula over α.100's own, in the median: {np.nanmedian(ratio):.4f}\n")

    print(f"MIGHTEE's limit for 300 km/s at z = 0.07: log M_HI = {mightee_limit():.2f}; published: 8.5\n")

    region = sky_region()
    held_out = region.mask("sdss_lowz")
    table, detected = survey_table("sdss_lowz", held_out), np.isfinite(survey("sdss_lowz").galaxies.log_mhi[held_out])
    rows = []
    for recipe in RECIPES:
        result = hifrac.plan(table, survey="alfalfa", model=region.model(recipe))
        chance = result.table["p_detect"].to_numpy()
        known = np.isfinite(chance)
        low, high = np.array([result.detections.p025, result.detections.p975]) / result.detections.targets
        brier = np.mean((chance - detected)[known] ** 2)
        forecast = f"{chance[known].mean():.3f} ({low:.3f} to {high:.3f})"
        rows.append([recipe, f"{known.sum():,}", forecast, f"{detected[known].mean():.3f}", f"{brier:.3f}"])
    print(PageTable(["Model", "Galaxies", "Forecast fraction (95%)", "Observed", "Brier score"], rows).markdown())


if __name__ == "__main__":
    main()
