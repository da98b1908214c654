"""Accuracy by kind of galaxy and by the columns that a user has."""

from functools import partial
from pathlib import Path
from shutil import copyfile
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.accuracy.peers import papers_network
from benchmarks.accuracy.scoring import (
    DEEP_SURVEYS,
    INPUT_SETS,
    SCORE_HEADER,
    from_inputs,
    keeping,
    ours,
    score_cells,
    scored,
)
from benchmarks.held_out import HeldOut
from benchmarks.markdown import show
from hifrac.catalogues.boundary import to_inputs, to_measurements
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.features import Galaxies
from hifrac.galaxies.measurements import Measurements
from hifrac.models.mixture import Mixture
from hifrac.report.scores import reliability_figure
from hifrac.report.style import save_figure
from hifrac.validation.summary import summarise, summarise_in_bins

FIGURES = Path(__file__).parents[2] / "docs" / "figures"
BLUE_G_R = 0.55
FURTHER_COLUMNS = {
    "`r50_arcsec`": ("r50",),
    "`mag_nuv`": ("mag_nuv", "ext_nuv"),
    "`mag_u`": ("mag_u", "ext_u"),
    "`log_mstar`": ("log_mstar",),
    "`axis_ratio`": ("axis_ratio",),
    "`mag_i`": ("mag_i", "ext_i"),
}


def _quantities(galaxies: Galaxies) -> dict[str, np.ndarray]:
    return {
        "stellar mass": galaxies.log_mstar,
        "colour": galaxies.colour,
        "surface density": galaxies.log_mstar - 2 * np.log10(galaxies.r50_kpc),
        "distance": galaxies.distance_mpc,
    }


def thirds() -> None:
    rows = []
    for name, title in DEEP_SURVEYS.items():
        result = scored(name)
        for label, quantity in _quantities(result.galaxies).items():
            coverages = (part.summary["coverage68"] for part in summarise_in_bins(result.scores, quantity))
            rows.append([title, label, *(f"{c.value:.1%} ± {(c.high - c.low) / 2:.1%}" for c in coverages)])
    show("Coverage of the 68% interval, with its 95% sampling error", ["Survey", "By", "Low", "Middle", "High"], rows)


def input_sets() -> None:
    rows = []
    for label, starts in INPUT_SETS.items():
        result = scored("resolve", from_inputs(starts))
        blue, (low, high) = result.galaxies.colour < BLUE_G_R, result.mixture.interval(0.68)
        cells = f"{np.median((high - low)[blue]) / 2:.2f}", f"{result.mixture.median()[blue].mean():.3f}"
        rows.append([label, *score_cells(result.scores), *cells])
    show("RESOLVE, by input set", ["Inputs", *SCORE_HEADER, "Blue: half-width", "Blue: mean median"], rows)

    def nll(starts: tuple[str, ...]) -> float:
        return summarise(scored("resolve", from_inputs(starts)).scores, resamples=0)["nll"].value

    base = INPUT_SETS["g, r"]
    gains = [f"{nll((*base, *starts)) - nll(base):+.3f}" for starts in FURTHER_COLUMNS.values()]
    show("One more column, beside g and r", ["Column", *FURTHER_COLUMNS], [["Change in NLL", *gains]])


def _with_noise(
    starts: tuple[str, ...], noise_mag: float, declared: bool, held_out: HeldOut, columns: Measurements
) -> Mixture:
    rng = np.random.default_rng(len(columns))
    inputs = to_inputs(keeping(columns, starts))
    for name in [name for name in inputs if name.startswith("mag_")]:
        inputs[name] = inputs[name] + rng.normal(0, noise_mag, len(columns))
        inputs[f"{name}_err"] = np.full(len(columns), noise_mag if declared else np.nan)
    return ours(held_out, to_measurements(inputs))


def noise() -> None:
    rows = []
    for label in ("g, r", "ugriz", "everything"):
        for noise_mag in (0.1, 0.3):
            declared, hidden = (
                score_cells(scored("resolve", partial(_with_noise, INPUT_SETS[label], noise_mag, told)).scores)
                for told in (True, False)
            )
            rows.append([label, noise_mag, *declared[:3], *hidden[:2]])
    header = ["Inputs", "Noise, mag", *SCORE_HEADER[:3], "NLL if undeclared", "68% if undeclared"]
    show("RESOLVE, with noise added to every magnitude", header, rows)


def redshift_trend() -> None:
    """Colours are not K-corrected within the training redshifts. This is what that leaves."""
    rows = []
    for name, title in DEEP_SURVEYS.items():
        result = scored(name)
        bins = summarise_in_bins(result.scores, result.galaxies.cz_kms / LIGHT_SPEED_KMS)
        rows.append([title, *(f"{b.summary['mean_pit']:.2f} at z = {b.median:.3f}" for b in bins)])
    show("Mean PIT by redshift", ["Survey", "Near", "Middle", "Far"], rows)


def calibration_figure() -> None:
    scores = {f"population, {title}": scored(name).scores for name, title in DEEP_SURVEYS.items()}
    scores |= {f"detections only, {t}": scored(n, papers_network).scores for n, t in DEEP_SURVEYS.items()}
    with TemporaryDirectory() as folder:
        save_figure(reliability_figure(scores), Path(folder) / "calibration", "")
        copyfile(Path(folder) / "calibration.png", FIGURES / "calibration.png")
