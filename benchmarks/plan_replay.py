"""Plan GBT programmes from optical data alone, and count what they would have found of the galaxies' real HI.

A target is found if its measured flux gives an S/N of 5 in its time. A survey's non-detection is never found.
xGASS lists line widths. RESOLVE's file does not, so those are drawn about the baryonic Tully-Fisher relation.
"""

import argparse
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

import hifrac
from benchmarks.cross_fitted import CrossFitted, survey_table
from benchmarks.held_out import survey, whole_survey
from hifrac.galaxies import line
from hifrac.galaxies.features import Galaxies, derive
from hifrac.models.model import Model
from hifrac.observing.instruments import TARGETED_SNR, load_telescope
from hifrac.report.page import PageTable
from hifrac.surveys.alfalfa import signal_to_noise
from hifrac.workflows.plan import Plan

TELESCOPE = load_telescope("gbt")
BUDGETS_HOURS = (3, 10, 30, 100)
EQUAL_MINUTES = (1, 1.5, 2, 3, 4, 5, 7, 10, 15, 20, 30)
RECIPES = ("population", "alfalfa-detected")


@dataclass(frozen=True)
class Sky:
    table: pa.Table
    snr_at_1_mjy: np.ndarray
    galaxies: Galaxies

    @classmethod
    def from_survey(cls, name: str) -> "Sky":
        data = survey(name)
        galaxies, table = data.galaxies, survey_table(name, data.scored)
        scatter = np.random.default_rng(0).normal(0, line.line_width_scatter_dex(galaxies.axis_ratio))
        w50_kms = 10 ** (line.log_line_width(galaxies.log_mstar, galaxies.log_mhi, galaxies.axis_ratio) + scatter)
        w50_kms *= 1 + galaxies.redshift
        w50_kms = w50_kms[data.scored]
        if name == "xgass":
            w50_kms = np.where(table["W50cor"].to_numpy() > 0, table["W50cor"].to_numpy(), w50_kms)
        # The noise is for channels of fixed frequency, so both go from the optical to the radio velocity scale.
        to_radio = (1 + galaxies.redshift[data.scored]) ** -2
        flux = line.flux_from_log_mhi(galaxies.log_mhi, galaxies.distance_mpc, galaxies.redshift)[data.scored]
        snr = np.nan_to_num(signal_to_noise(flux * to_radio, w50_kms * to_radio, 1.0))
        return cls(table, snr, derive(data.measurements[data.scored]))

    def found(self, minutes: np.ndarray | float, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        return self.snr_at_1_mjy[rows] / TELESCOPE.rms_mjy(minutes) >= TARGETED_SNR

    def replay(self, hours: float, model: Model) -> tuple[Plan, int]:
        result = hifrac.plan(self.table, telescope=TELESCOPE, hours=hours, model=model, ignore_hi=True)
        assert result.rows is not None
        return result, int(self.found(result.table["plan_on_source_min"].to_numpy(), result.rows).sum())

    def at_equal_times(self, hours: float, order: np.ndarray | None = None) -> float:
        """Targets in this order, or the mean for random ones, with whichever one time proves best in hindsight."""
        yields = []
        for minutes in EQUAL_MINUTES:
            n_targets = min(int(hours * 3600 // TELESCOPE.clock_seconds(minutes)), len(self.table))
            found = self.found(minutes)
            yields.append(n_targets * found.mean() if order is None else found[order[:n_targets]].sum())
        return max(yields)

    def ceiling(self, hours: float) -> int:
        """What could be found if every galaxy's HI were known beforehand."""
        snr = self.snr_at_1_mjy[self.snr_at_1_mjy > 0]
        minutes = np.maximum([TELESCOPE.minutes_for(rms) for rms in snr / TARGETED_SNR], TELESCOPE.min_minutes)
        return int((np.cumsum(np.sort(TELESCOPE.clock_seconds(minutes))) <= hours * 3600).sum())


def survey_rows(name: str, population: Model, detections_only: Model) -> list[list[str]]:
    sky, rows = Sky.from_survey(name), []
    lines = hifrac.plan(sky.table, rms=1.0, model=detections_only, ignore_hi=True).table
    brightest_first = np.argsort(-lines["flux_p50_jy_kms"].to_numpy())
    for hours in BUDGETS_HOURS:
        result, found = sky.replay(hours, population)
        forecast, random = result.detections, sky.at_equal_times(hours)
        rows.append(
            [
                name,
                f"{result.table['time_hours'].to_numpy().sum():.2f} of {hours}",
                str(forecast.targets),
                f"{forecast.expected:.0f} ({forecast.p025} to {forecast.p975})",
                f"**{found}**",
                f"{random:.0f} (×{found / random:.1f})",
                f"{sky.at_equal_times(hours, brightest_first):.0f}",
                str(sky.replay(hours, detections_only)[1]),
                str(sky.ceiling(hours)),
            ]
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--whole-survey", action="store_true", help="hold out each survey whole, not in five folds")
    whole, rows = parser.parse_args().whole_survey, []
    for name in "xgass", "resolve":
        models = [whole_survey(name).model(recipe) if whole else CrossFitted(recipe) for recipe in RECIPES]
        rows += survey_rows(name, *models)
    baselines = ["Random targets", "Detections-only ranking", "Detections-only plan", "Perfect knowledge"]
    print(PageTable(["Survey", "Hours", "Targets", "Forecast (95%)", "Found", *baselines], rows).markdown())


if __name__ == "__main__":
    main()
