"""Set the epistemic part beside the spread among refits to resampled galaxies.

The refits are of the teacher alone, so the table also shows that the shipped network follows its teacher.
"""

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.held_out import survey
from benchmarks.markdown import show
from hifrac.fitting.population import distil
from hifrac.fitting.recipe import PopulationRecipe, read_recipe
from hifrac.fitting.teacher import TrainedTeacher, fit_teacher, standardise
from hifrac.models.model import Model
from hifrac.surveys.training_set import load_training_set

N_REFITS = 8
N_FILLINGS = 16
LEAST_GALAXIES = 50
INPUTS_FROM = ("resolve", "xgass", "local_volume")


def kinds(log_mstar: np.ndarray, colour: np.ndarray) -> dict[str, np.ndarray]:
    return {
        "Spirals: log M* 9.3 to 10.7, g−r < 0.6": (abs(log_mstar - 10) < 0.7) & (colour < 0.6),
        "Dwarfs: log M* < 8": log_mstar < 8,
        "Gas-poor: g−r > 0.72": colour > 0.72,
    }


def network_means(teacher: TrainedTeacher, filled: dict[str, np.ndarray]) -> np.ndarray:
    """Each network's mean log M_HI, shaped (galaxies, networks), from features shaped (galaxies, fillings)."""
    scaling = teacher.scaling
    scaled = (np.stack([filled[name] for name in scaling.names], axis=-1) - scaling.centre) / scaling.scale
    mixture = teacher.distribution(scaled.reshape(-1, len(scaling.names)))
    return (mixture.weights * mixture.means).sum(axis=2).reshape(len(scaled), N_FILLINGS, -1).mean(axis=1)


def main() -> None:
    recipe = read_recipe("population")
    assert isinstance(recipe, PopulationRecipe)
    sample, rng = load_training_set().sample_for(recipe), np.random.default_rng(recipe.seed)
    teacher = fit_teacher(sample, recipe, rng)
    model, scaling = Model(distil(teacher, sample, recipe, rng)), teacher.scaling
    refits = [fit_teacher(sample[rng.integers(len(sample), size=len(sample))], recipe, rng) for _ in range(N_REFITS)]

    rows = []
    for name in INPUTS_FROM:
        chosen = np.flatnonzero(survey(name).scored)
        # Every fit gets the same fillings of the gaps, so that chance adds nothing to their spread.
        scaled, errors = standardise(survey(name).sample(chosen, scaling.names), scaling)
        values = teacher.density.impute(scaled, errors, N_FILLINGS, rng) * scaling.scale + scaling.centre
        filled = dict(zip(scaling.names, np.moveaxis(values, -1, 0), strict=True))
        forecast = model.forecast(survey(name).measurements[chosen])
        spreads = (
            forecast.mixture.epistemic_std(),
            network_means(teacher, filled).reshape(len(chosen), recipe.student.members, -1).mean(axis=2).std(axis=1),
            np.std([network_means(refit, filled).mean(axis=1) for refit in refits], axis=0, ddof=1),
        )
        for kind, among in kinds(forecast.galaxies.log_mstar, forecast.galaxies.colour).items():
            if among.sum() >= LEAST_GALAXIES:
                ours, teachers, refitted = (np.nanmedian(spread[among]) for spread in spreads)
                cells = *(f"{value:.3f}" for value in (ours, teachers, refitted)), f"{ours / refitted:.2f}"
                rows.append([name, kind, f"{among.sum():,}", *cells])
    header = ["Survey", "Galaxies", "Number", "Epistemic σ", "The teacher's", "Among refits", "Epistemic / refits"]
    show(f"Medians in dex, with {N_REFITS} refits", header, rows)


if __name__ == "__main__":
    with threadpool_limits(1, "blas"):
        main()
