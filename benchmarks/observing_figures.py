"""Redraw the figures of docs/plan.md and docs/census.md from the simulated example."""

import shutil
import tempfile
from pathlib import Path

import hifrac
from benchmarks.simulated import EXAMPLES

FIGURES = EXAMPLES.parent / "docs" / "figures"


def main() -> None:
    catalog = EXAMPLES / "survey_simulated.csv"
    FIGURES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        hifrac.plan(catalog, telescope="gbt", hours=50, ignore_hi=True, figure=Path(folder, "yield.png"))
        hifrac.census(catalog, folder)
        shutil.copyfile(Path(folder, "yield.png"), FIGURES / "plan_yield.png")
        shutil.copyfile(Path(folder, "figures", "colour_mass_plane.png"), FIGURES / "census_plane.png")


if __name__ == "__main__":
    main()
