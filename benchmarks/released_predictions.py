"""Score the test predictions that the paper's authors released."""

import numpy as np
from pyarrow import csv

from hifrac.models.mixture import Mixture
from hifrac.report.scores import scores_table
from hifrac.surveys.downloads import fetch
from hifrac.validation.scores import score_galaxies
from hifrac.validation.summary import summarise


def main() -> None:
    summaries = {}
    for model in ("baseline", "vanilla", "bnn", "dbnn"):
        name = f"{model}_predictions.csv"
        truth, mean, std = (np.asarray(column) for column in csv.read_csv(fetch(f"hydromassnet/{name}")).columns)
        summaries[name] = summarise(score_galaxies(Mixture.gaussian(mean, std) if std.all() else mean, truth), 0)
    print(scores_table(summaries, ("mae", "rmse", "r2", "nll", "coverage68", "coverage95"), "", ["File"]).markdown())


if __name__ == "__main__":
    main()
