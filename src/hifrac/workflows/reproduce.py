"""Run every method and experiment of the paper, and write the report."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from hifrac.errors import import_extra
from hifrac.paper.config import load_config, shorten_for_quick_run
from hifrac.paper.run import Reproduction, run_paper
from hifrac.report.folder import check_folder


def reproduce(
    output: str | os.PathLike,
    config: str | Path | Mapping[str, Any] | None = None,
    *,
    quick: bool = False,
    search: bool = False,
) -> Reproduction:
    """Run every method and experiment of the paper on its galaxies, and write a report.

    It needs the extra "paper", and downloads the catalogues on first use.

    Parameters
    ----------
    output : path
        The folder for the results. Fits that an earlier run left there are not repeated.
    config : path or mapping, optional
        A YAML file, or a mapping, with the keys that differ from the default.
    quick : bool
        Shorten the training and drop variants, to test the pipeline.
    search : bool
        First choose the hyperparameters by random search.

    Returns
    -------
    Reproduction

    Examples
    --------
    >>> print(hifrac.reproduce("paper", {"seed": 7}, quick=True).summary)  # doctest: +SKIP
    """
    folder = check_folder(output, [], ["report.html", "metrics.csv"])
    settings = shorten_for_quick_run(load_config(config)) if quick else load_config(config)
    import_extra("catboost", "paper")
    # The matrices outside the networks are small, and BLAS's threads would only take cores from the fits.
    with threadpool_limits(1, "blas"):
        return run_paper(folder, settings, config, quick, search)
