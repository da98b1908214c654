"""The scores of a finished run, with their bootstrap intervals (section 2.15), and the files that hold them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hifrac.paper.config import STELLAR_MASS, Config
from hifrac.paper.experiments import BASE, SHUFFLED_PREFIX, Experiment, ExperimentResult
from hifrac.paper.gas_fractions import STAND_IN_INPUTS, GasFractionRelation
from hifrac.paper.learners import LearningCurves
from hifrac.paper.sample import PaperSample
from hifrac.tables.new_columns import QUANTILES
from hifrac.tables.writing import write_table
from hifrac.validation.scores import GalaxyScores
from hifrac.validation.summary import Summary, metrics_row, paired_difference, summarise

# This variant is the base predictions, scored only on the galaxies with good photometry.
GOOD_PHOTOMETRY = "good-photometry"


class MetricsKey(NamedTuple):
    """The labels of one row of metrics.csv. `target` is "log_mhi", or "log_gs" for log(G/S) = log(M_HI/M*)."""

    model: str
    inputs: str
    variant: str = BASE
    split: str = "test"
    target: str = "log_mhi"

    @classmethod
    def for_relation(cls, relation: GasFractionRelation) -> "MetricsKey":
        """Return the key of a gas-fraction relation's scores."""
        return cls(relation.model, relation.inputs, split=relation.split, target="log_gs")

    @property
    def is_shuffled(self) -> bool:
        """Whether an input was shuffled. Such scores go to importance.csv, and not to metrics.csv."""
        return self.variant.startswith(SHUFFLED_PREFIX)


@dataclass(frozen=True)
class PaperResults:
    """Every fit and gas-fraction relation of a run, with their scores gathered under one kind of key."""

    config: Config
    sample: PaperSample
    fits: dict[Experiment, ExperimentResult]
    relations: list[GasFractionRelation]

    def main_fits(self, inputs: str | None = None) -> dict[Experiment, ExperimentResult]:
        """Return the fits to the random split with no input removed, for one input set or for all."""
        return {
            experiment: result
            for experiment, result in self.fits.items()
            if experiment.is_main_fit and inputs in (None, experiment.inputs)
        }

    @cached_property
    def scores(self) -> dict[MetricsKey, GalaxyScores]:
        """Each galaxy's scores, for every fit and relation on each of its test sets."""
        good_photometry = self.sample.has_good_photometry
        scores_by_key = {}
        for key, scores, rows in self._test_sets():
            scores_by_key[key] = scores
            if key.variant == BASE and rows is not None:
                scores_by_key[key._replace(variant=GOOD_PHOTOMETRY)] = scores[good_photometry[rows]]
        return scores_by_key

    def _test_sets(self) -> Iterator[tuple[MetricsKey, GalaxyScores, np.ndarray | None]]:
        """Yield each test set's key, scores and rows in the paper's sample. RESOLVE's galaxies have None for rows.

        A prediction of log M_HI is also scored as one of log(G/S), by subtracting log M* (section 2.11).
        """
        log_mstar = self.sample.filled_column(STELLAR_MASS)
        for experiment, result in self.fits.items():
            rows_by_split = self.sample.rows_by_split(experiment.holdout)
            for (variant, split), scores in result.scores.items():
                key = MetricsKey(experiment.model, experiment.inputs, variant, split)
                rows = rows_by_split[split]
                yield key, scores, rows
                if not key.is_shuffled:
                    yield key._replace(target="log_gs"), scores.shifted(-log_mstar[rows]), rows
        for relation in self.relations:
            is_paper_sample = relation.inputs == STAND_IN_INPUTS
            yield MetricsKey.for_relation(relation), relation.scores, relation.rows if is_paper_sample else None

    @cached_property
    def summaries(self) -> dict[MetricsKey, Summary]:
        """The mean scores and their 95% intervals, for each row of metrics.csv."""
        keys = [key for key in self.scores if not key.is_shuffled]
        # Samples of one size share their bootstrap draws, which stay cached if those samples follow one another.
        keys_by_size = sorted(keys, key=lambda key: len(self.scores[key]))
        summaries = {key: summarise(self.scores[key], self.config.bootstrap_resamples) for key in keys_by_size}
        return {key: summaries[key] for key in keys}

    def change_from_base(self, key: MetricsKey) -> Summary:
        """Return a variant's mean scores minus those of the base variant on the same galaxies."""
        base_scores = self.scores[key._replace(variant=BASE)]
        return paired_difference(self.scores[key], base_scores, self.config.bootstrap_resamples)

    @cached_property
    def importance(self) -> dict[MetricsKey, Summary]:
        """The permutation importance of each input: the change in the scores when it is shuffled."""
        return {key: self.change_from_base(key) for key in self.scores if key.is_shuffled}

    def write(self, folder: Path) -> None:
        """Write the scores, each galaxy's predictions, the training logs and the paper's networks."""
        for subfolder in ("predictions", "logs", "models"):
            (folder / subfolder).mkdir(exist_ok=True)
        write_table(folder / "metrics.csv", self.metrics_table())
        if self.importance:
            write_table(folder / "importance.csv", self._importance_table())
        for experiment, result in self.fits.items():
            stem = f"{experiment.model}_{experiment.inputs}"
            if experiment.variant == BASE:
                predictions = self._predictions_table(experiment.holdout, result)
                write_table(folder / "predictions" / f"{stem}_{experiment.holdout}.csv", predictions)
            if result.curves:
                write_table(folder / "logs" / f"{experiment.name}.csv", _training_log_table(result.curves))
            if result.model_file:
                (folder / "models" / f"{stem}.safetensors").write_bytes(result.model_file)

    def metrics_table(self) -> pa.Table:
        """Return the rows of metrics.csv."""
        return pa.Table.from_pylist([metrics_row(summary, **key._asdict()) for key, summary in self.summaries.items()])

    def _importance_table(self) -> pa.Table:
        """Return the rows of importance.csv: the change in MAE, RMSE and NLL, with intervals, for each input."""
        rows = []
        for key, change in self.importance.items():
            column = key.variant.removeprefix(SHUFFLED_PREFIX)
            row: dict[str, Any] = {"model": key.model, "inputs": key.inputs, "column": column}
            for metric in ("mae", "rmse", "nll"):
                for suffix, value in zip(("", "_low", "_high"), change[metric], strict=True):
                    row[f"delta_{metric}{suffix}"] = round(value, 6)
            rows.append(row)
        return pa.Table.from_pylist(rows)

    def _predictions_table(self, holdout: str, result: ExperimentResult) -> pa.Table:
        """Return each held-out galaxy's measured and predicted log M_HI, and its distribution if the model has one."""
        scores = result.scores[BASE, holdout]
        columns = {"log_mhi": scores.truth, "log_mhi_mean": scores.mean}
        if result.mixture is not None:
            quantiles = result.mixture.ppf(np.array([*QUANTILES.values()])[:, None])
            columns |= {f"log_mhi_{name}": values for name, values in zip(QUANTILES, quantiles, strict=True)}
            columns |= {
                "log_mhi_std": scores.std,
                "log_mhi_std_aleatoric": result.mixture.aleatoric_std(),
                "log_mhi_std_epistemic": result.mixture.epistemic_std(),
                "pit": scores.pit_high,  # Every galaxy is detected, so `pit_low` is the same.
                "nll": scores.nll,
            }
        rows = self.sample.rows_by_split(holdout)[holdout]  # The held-out split has the holdout's own name.
        rounded = {name: np.round(values, 5) for name, values in columns.items()}
        return pa.table({"AGC": self.sample.columns["AGC"][rows], **rounded})


def _training_log_table(curves: LearningCurves) -> pa.Table:
    """Return the losses after each epoch or tree, counted from one, and mark the checkpoint that was kept."""
    steps = np.arange(len(curves.training))
    return pa.table(
        {
            "step": steps + 1,
            f"training_{curves.metric}": np.round(curves.training, 6),
            f"validation_{curves.metric}": np.round(curves.validation, 6),
            "chosen": steps == curves.best_step,
        }
    )
