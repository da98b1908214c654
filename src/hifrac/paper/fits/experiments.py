"""The fits that the paper's experiments need, and what each is tested on."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from hifrac.catalogues.reading import RAW_PREFIX, Columns
from hifrac.errors import HifracError
from hifrac.models.mixture import Mixture
from hifrac.models.scaling import Scaling
from hifrac.paper.config import Config, EnsembleSettings, NetworkSettings, NoiseSettings, TreeSettings
from hifrac.paper.fits.learners import Curves, Learned, Part, Task, learn
from hifrac.paper.sample.columns import TARGET
from hifrac.paper.sample.galaxies import DURBALA_FILES, PaperSample, with_noise
from hifrac.progress import Advance
from hifrac.surveys.public_files import PUBLIC_FILES
from hifrac.validation.scores import GalaxyScores, score_galaxies

BASE = "base"
SHUFFLED = "shuffled-"


@dataclass(frozen=True)
class Experiment:
    """One fit. `holdout` is `test` for the random split, `sky` for the region, and `validation` in a search."""

    model: str
    inputs: str
    variant: str
    holdout: str
    columns: tuple[str, ...]
    fill_gaps: bool
    settings: NetworkSettings | EnsembleSettings | TreeSettings | None
    seed: int
    noise: NoiseSettings | None = None
    shuffle_inputs: bool = False

    @property
    def name(self) -> str:
        return f"{self.model}_{self.inputs}_{self.variant}_{self.holdout}"


class ExperimentResult(NamedTuple):
    """A finished job. `scores` is keyed by variant and split, and `mixtures`, for plain predictions, by split."""

    scores: dict[tuple[str, str], GalaxyScores]
    mixtures: dict[str, Mixture]
    curves: Curves | None
    model_file: bytes
    seconds: float


def noise_variant(multiple: float) -> str:
    return f"noise-x{multiple:g}"


def base_job(config: Config, model: str, inputs: str, holdout: str = "test") -> Experiment:
    chosen = config.input_sets[inputs]
    return Experiment(
        model, inputs, BASE, holdout, chosen.columns, chosen.fill_gaps, config.of_model(model), config.seed
    )


def planned_jobs(config: Config) -> list[Experiment]:
    """Each model on its input sets; then the sky holdout and the ablations, for those that have such a fit."""
    jobs = [
        replace(base_job(config, model, name), noise=config.noise, shuffle_inputs=model in config.importance.models)
        for name, inputs in config.input_sets.items()
        for model in inputs.models
    ]
    fitted, sky, ablations = {(job.inputs, job.model) for job in jobs}, config.sky_holdout, config.ablations
    jobs += [base_job(config, m, name, "sky") for name, m in product(sky.inputs, sky.models) if (name, m) in fitted]
    for holdout, (variant, removed), name, model in product(
        ablations.splits, ablations.without.items(), ablations.inputs, ablations.models
    ):
        if removed and (name, model) in fitted:
            whole = base_job(config, model, name, holdout)
            kept = tuple(column for column in whole.columns if column not in removed)
            jobs += [whole, replace(whole, variant=variant, columns=kept)]
    # Of two jobs with one name, the first has the more tests.
    return [job for index, job in enumerate(jobs) if job.name not in {other.name for other in jobs[:index]}]


def features_of(job: Experiment, sample: PaperSample, rows: np.ndarray, noisy: Columns | None = None) -> np.ndarray:
    """The job's inputs, shaped (features, galaxies), and filled from its own training rows if it fills gaps."""
    columns = noisy or sample.columns
    if job.fill_gaps:
        columns = {name: sample.filled(name, job.holdout, columns) for name in job.columns}
    return np.array([columns[name][rows] for name in job.columns], np.float32)


def _tests(job: Experiment, sample: PaperSample) -> Iterator[tuple[str, str, np.ndarray]]:
    """Each variant and split that the job is scored on, with its features."""
    rows = sample.rows(job.holdout)
    splits = {"validation": ["validation"], "test": ["test"], "sky": ["sky", "test-outside-sky"]}[job.holdout]
    for split in [*splits, "validation"] if (job.holdout, job.variant) == ("test", BASE) else splits:
        yield job.variant, split, features_of(job, sample, rows[split])
    if job.noise:
        for multiple in job.noise.multiples:
            noisy = with_noise(sample.columns, multiple, job.noise.largest_error, job.seed)
            yield noise_variant(multiple), "test", features_of(job, sample, rows["test"], noisy)
    for index, name in enumerate(job.columns if job.shuffle_inputs else ()):
        features = features_of(job, sample, rows["test"])
        features[index] = np.random.default_rng(job.seed).permutation(features[index])
        yield SHUFFLED + name, "test", features


def task_for(job: Experiment, sample: PaperSample) -> Task:
    rows = sample.rows(job.holdout)
    training, validation = (
        Part(features_of(job, sample, rows[part]), sample.columns[TARGET][rows[part]])
        for part in ("training", "validation")
    )
    names = [RAW_PREFIX + name for name in job.columns]
    return Task(training, validation, Scaling.fit(names, training.features, fill_gaps=job.fill_gaps), job.seed)


def _model_file(job: Experiment, learned: Learned, scores: GalaxyScores) -> bytes:
    if learned.file is None or job.settings is None:
        return b""
    record: dict[str, Any] = {
        "recipe": {"paper": job.model, **job.settings.model_dump()},
        "seed": job.seed,
        "data": {name: PUBLIC_FILES[name].sha256 for name in DURBALA_FILES},
        "scores": {"test_rmse": float(np.sqrt(np.mean(scores.residual**2)))},
    }
    return replace(learned.file, name=f"{job.model}_{job.inputs}", training=record).to_bytes()


def run_job(job: Experiment, sample: PaperSample, after_epoch: Advance) -> ExperimentResult:
    started, rows = time.monotonic(), sample.rows(job.holdout)
    try:
        learned = learn(job.model, job.settings, task_for(job, sample), after_epoch)
    except FloatingPointError as error:
        raise HifracError(f"{error} Lower its learning_rate.") from error
    tests = list(_tests(job, sample))
    # Predicting all at once spares each test its own half-empty block.
    predictions = learned.predict(np.concatenate([features for *_, features in tests], axis=1))
    scores, mixtures, start = {}, {}, 0
    for variant, split, features in tests:
        prediction, start = predictions[start : start + features.shape[1]], start + features.shape[1]
        scores[variant, split] = score_galaxies(prediction, sample.columns[TARGET][rows[split]])
        if variant == BASE and split == job.holdout != "validation" and isinstance(prediction, Mixture):
            mixtures[split] = prediction
    model_file = _model_file(job, learned, scores[BASE, "test"]) if (BASE, "test") in scores else b""
    return ExperimentResult(scores, mixtures, learned.curves, model_file, time.monotonic() - started)
