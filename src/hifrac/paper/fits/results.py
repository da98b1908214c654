"""A finished run's scores, and the tables of them that go to disk."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hifrac.paper.config import Config
from hifrac.paper.fits.experiments import BASE, SHUFFLED, Experiment, ExperimentResult
from hifrac.paper.fits.gas_fractions import DURBALA_TERMS, Relation
from hifrac.paper.sample.columns import STELLAR_MASS
from hifrac.paper.sample.galaxies import PaperSample
from hifrac.tables.new_columns import QUANTILES
from hifrac.tables.writing import write_table
from hifrac.validation.scores import GalaxyScores
from hifrac.validation.summary import Summary, metrics_row, paired_difference, summarise

GOOD_PHOTOMETRY = "good-photometry"


class Key(NamedTuple):
    """One row of metrics.csv."""

    model: str
    inputs: str
    variant: str = BASE
    split: str = "test"
    target: str = "log_mhi"


@dataclass(frozen=True)
class Results:
    config: Config
    sample: PaperSample
    outcomes: dict[Experiment, ExperimentResult]
    relations: list[Relation]

    def _scored(self) -> Iterator[tuple[Key, np.ndarray, GalaxyScores]]:
        """Everything that was scored on the paper's galaxies, with its rows."""
        log_mstar = self.sample.filled(STELLAR_MASS)
        for job, outcome in self.outcomes.items():
            parts = self.sample.rows(job.holdout)
            for (variant, split), scores in outcome.scores.items():
                key, rows = Key(job.model, job.inputs, variant, split), parts[split]
                yield key, rows, scores
                if not variant.startswith(SHUFFLED):
                    yield key._replace(target="log_gs"), rows, scores.shifted(-log_mstar[rows])

    @cached_property
    def scores(self) -> dict[Key, GalaxyScores]:
        relations = [(Key(r.model, r.inputs, BASE, r.split, "log_gs"), r.rows, r.scores) for r in self.relations]
        found = {}
        for key, rows, scores in [*self._scored(), *relations]:
            found[key] = scores
            if key.variant == BASE and (not key.model.startswith(("pgf", "zhang")) or key.inputs == DURBALA_TERMS):
                found[key._replace(variant=GOOD_PHOTOMETRY)] = scores[self.sample.columns["Flag"][rows] == 1]
        return found

    @cached_property
    def summaries(self) -> dict[Key, Summary]:
        keys = [key for key in self.scores if not key.variant.startswith(SHUFFLED)]
        by_size = sorted(keys, key=lambda key: len(self.scores[key]))  # Samples of one size share their draws.
        found = {key: summarise(self.scores[key], self.config.bootstrap_resamples) for key in by_size}
        return {key: found[key] for key in keys}

    def change(self, key: Key) -> Summary:
        """A variant's scores minus those of the same model as it stands."""
        base = self.scores[key._replace(variant=BASE)]
        return paired_difference(self.scores[key], base, self.config.bootstrap_resamples)

    @cached_property
    def importance(self) -> dict[Key, Summary]:
        return {key: self.change(key) for key in self.scores if key.variant.startswith(SHUFFLED)}

    def main_fits(self, inputs: str | None = None) -> dict[Experiment, ExperimentResult]:
        """The fits to the random split with no input removed."""
        return {
            job: outcome
            for job, outcome in self.outcomes.items()
            if (job.variant, job.holdout) == (BASE, "test") and inputs in (None, job.inputs)
        }

    def metrics_table(self) -> pa.Table:
        return pa.Table.from_pylist([metrics_row(summary, **key._asdict()) for key, summary in self.summaries.items()])

    def _importance_table(self) -> pa.Table:
        rows: list[dict[str, Any]] = []
        for key, change in self.importance.items():
            row: dict[str, Any] = {"model": key.model, "inputs": key.inputs}
            row["column"] = key.variant.removeprefix(SHUFFLED)
            for metric in ("mae", "rmse", "nll"):
                for suffix, value in zip(("", "_low", "_high"), change[metric], strict=True):
                    row[f"delta_{metric}{suffix}"] = round(value, 6)
            rows.append(row)
        return pa.Table.from_pylist(rows)

    def _predictions_table(self, job: Experiment, outcome: ExperimentResult) -> pa.Table:
        rows, scores = self.sample.rows(job.holdout)[job.holdout], outcome.scores[BASE, job.holdout]
        values = {"log_mhi": scores.truth, "log_mhi_mean": scores.mean}
        if (mixture := outcome.mixtures.get(job.holdout)) is not None:
            quantiles = mixture.ppf(np.array([*QUANTILES.values()])[:, None])
            values |= {f"log_mhi_{name}": row for name, row in zip(QUANTILES, quantiles, strict=True)}
            values |= {"log_mhi_std": scores.std, "log_mhi_std_aleatoric": mixture.aleatoric_std()}
            values |= {"log_mhi_std_epistemic": mixture.epistemic_std(), "pit": scores.pit_high, "nll": scores.nll}
        rounded = {name: np.round(column, 5) for name, column in values.items()}
        return pa.table({"AGC": self.sample.columns["AGC"][rows], **rounded})

    def tables(self) -> Iterator[tuple[str, pa.Table]]:
        """Each table under its path in the output folder."""
        yield "metrics.csv", self.metrics_table()
        if self.importance:
            yield "importance.csv", self._importance_table()
        for job, outcome in self.outcomes.items():
            if job.variant == BASE:
                name = f"{job.model}_{job.inputs}_{job.holdout}"
                yield f"predictions/{name}.csv", self._predictions_table(job, outcome)
            if curves := outcome.curves:
                steps = np.arange(len(curves.training))
                losses = {
                    f"{part}_{curves.loss}": np.round(getattr(curves, part), 6) for part in ("training", "validation")
                }
                yield f"logs/{job.name}.csv", pa.table({"step": steps + 1, **losses, "chosen": steps == curves.best})

    def write(self, folder: Path) -> None:
        """Write the tables and the networks."""
        for part in ("predictions", "logs", "models"):
            (folder / part).mkdir(exist_ok=True)
        for name, table in self.tables():
            write_table(folder / name, table)
        for job, outcome in self.outcomes.items():
            if outcome.model_file:
                (folder / "models" / f"{job.model}_{job.inputs}.safetensors").write_bytes(outcome.model_file)
