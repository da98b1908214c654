"""A whole reproduction, from loading the galaxies to the report and the record of what made it."""

import hashlib
import json
import os
import platform
import time
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import jax
import pyarrow as pa

from hifrac.interrupts import unfinished
from hifrac.paper.config import Config
from hifrac.paper.experiments import plan_experiments, run_experiments
from hifrac.paper.gas_fractions import fit_gas_fraction_relations
from hifrac.paper.results import PaperResults
from hifrac.paper.results_report import accuracy_section, comparison_with_table_3, detailed_sections
from hifrac.paper.sample import DURBALA_FILES, PaperSample, load_paper_sample
from hifrac.paper.sample_report import sample_sections
from hifrac.paper.search import search_hyperparameters
from hifrac.progress import notes
from hifrac.report.folder import file_hashes, staged_report
from hifrac.report.page import PageTable, Section, Verbatim, write_page
from hifrac.surveys.downloads import PUBLIC_FILES
from hifrac.surveys.public import PUBLIC_SURVEYS
from hifrac.tables.atomic import Staging, remove_partial_files
from hifrac.tables.writing import write_table
from hifrac.threads import worker_threads

PAPER_TITLE = "Estimating H I Mass Fraction in Galaxies with Bayesian Neural Networks"
RECORDED_PACKAGES = (
    "hifrac", "jax", "jaxlib", "optax", "numpy", "scipy", "pyarrow", "astropy", "astropy-healpix", "matplotlib",
    "scikit-learn", "catboost",
)  # fmt: skip


class Reproduction(NamedTuple):
    """What `reproduce` wrote.

    Attributes
    ----------
    report : Path
        The HTML page.
    metrics : pyarrow.Table
        The rows of metrics.csv.
    summary : str
        The test scores beside the paper's, in Markdown.

    Examples
    --------
    >>> hifrac.reproduce("paper", quick=True).report.name  # doctest: +SKIP
    'report.html'
    """

    report: Path
    metrics: pa.Table
    summary: str


def run_paper(folder: Path, config: Config, config_source: Any, quick: bool, search: bool) -> Reproduction:
    """Run every experiment, and write the results into `folder`.

    Each fit is saved in `folder / "fits"` as it ends. All other files are written to a staging folder, and replace
    those of an earlier run only once the whole run has succeeded.

    Parameters
    ----------
    folder : Path
        The folder for the results.
    config : Config
        The whole configuration, already shortened if the run is quick.
    config_source : path, mapping or None
        What the user gave as the configuration. If it is a file, it is never replaced or removed.
    quick : bool
        Whether the run only tests the pipeline. Its report then says so, and has fewer figures.
    search : bool
        Whether to choose the hyperparameters by random search first.

    Returns
    -------
    Reproduction
    """
    started = time.monotonic()
    sample = load_paper_sample(config)
    fits_folder = folder / "fits"
    with (
        staged_report(folder, "paper", [config_source]) as (staging_folder, staging),
        unfinished("the finished fits are kept for the next run, and no partial output was left"),
    ):
        remove_partial_files(fits_folder)
        relations = fit_gas_fraction_relations(sample, config)
        trial_rows: list[dict[str, Any]] = []
        if search:
            config, trial_rows = search_hyperparameters(config, sample, fits_folder / "search", quick)
        if trial_rows:
            write_table(staging_folder / "search.csv", pa.Table.from_pylist(trial_rows))

        sections_on_sample: list[Section] = []

        def describe_sample() -> None:  # This needs no fit, so it is done while the fits run.
            _write_sample_tables(staging_folder, sample)
            sections_on_sample.extend(sample_sections(sample, config, staging_folder / "figures"))

        fits = run_experiments(plan_experiments(config), sample, fits_folder, "Fitting", meanwhile=describe_sample)

        notes.info("Scoring, and writing the tables.")
        results = PaperResults(config, sample, fits, relations)
        summary = comparison_with_table_3(results).markdown()
        results.write(staging_folder)
        (staging_folder / "summary.md").write_text(summary, "utf-8")

        notes.info("Drawing the figures.")
        _write_report(staging_folder, results, sections_on_sample, trial_rows, quick)
        _write_config(config, config_source, folder, staging_folder, staging)
        _write_manifest(staging_folder, results, quick, started)
    return Reproduction(folder / "report.html", results.metrics_table(), summary)


def _write_sample_tables(folder: Path, sample: PaperSample) -> None:
    """Write the paper's two tables of galaxies, and their splits."""
    write_table(folder / "full_table.csv", sample.full_table())
    write_table(folder / "processed_table.csv", sample.processed_table())
    write_table(folder / "splits.csv", sample.splits_table())
    write_table(folder / "splits_sky_holdout.csv", sample.sky_holdout_table())


def _write_report(
    folder: Path,
    results: PaperResults,
    sections_on_sample: list[Section],
    trial_rows: list[dict[str, Any]],
    quick: bool,
) -> None:
    """Draw the figures of the fits, and write report.html."""
    config = results.config
    illustrated_inputs = list(config.input_sets)[: 1 if quick else 2]
    sections = [
        accuracy_section(results, folder / "figures", quick),
        *sections_on_sample,
        *detailed_sections(results, folder / "figures", illustrated_inputs),
        _reproducibility_section(config, trial_rows),
    ]
    introduction = (
        f"Every method and experiment of “{PAPER_TITLE}”. Brackets hold 95% intervals from "
        f"{config.bootstrap_resamples:,} bootstrap resamples. NLL is the mean negative log density per dex, "
        "with its constant term; lower is better."
    )
    write_page(folder / "report.html", "The paper, reproduced", sections, introduction)


def _reproducibility_section(config: Config, trial_rows: list[dict[str, Any]]) -> Section:
    """Return the report's last section: the configuration, the environment, and the trials of any search."""
    blocks: list[Any] = [
        "Beside this page are metrics.csv, each galaxy's predictions, the training logs, the networks, the figures "
        "as PNG and PDF, and manifest.json with every file's hash.",
        Verbatim(config.to_yaml(), "The configuration"),
        Verbatim(json.dumps(_describe_environment(), indent=2), "Versions, hardware and data"),
    ]
    if trial_rows:
        cells = [list(row.values()) for row in trial_rows]
        blocks.append(PageTable(list(trial_rows[0]), cells, "The search's trials", folded=True))
    return Section("Reproducibility", blocks)


def _write_config(config: Config, config_source: Any, folder: Path, staging_folder: Path, staging: Staging) -> None:
    """Record the whole configuration as config.yaml, without losing a file of that name that the user may have edited.

    If `folder` holds a different config.yaml which is this run's own source, the record is named config-used.yaml
    instead. Any other different config.yaml is kept under a name made from its hash.
    """
    content = config.to_yaml().encode()
    name = "config.yaml"
    earlier = folder / name
    if earlier.exists() and earlier.read_bytes() != content:
        if isinstance(config_source, str | os.PathLike) and earlier.samefile(Path(config_source).expanduser()):
            name = "config-used.yaml"
        else:
            earlier_content = earlier.read_bytes()
            backup_name = f"config-{hashlib.sha256(earlier_content).hexdigest()[:8]}.yaml"
            # Staged on its own, it is not listed among this run's files, so the next run will not remove it.
            staging.file(folder / backup_name).write_bytes(earlier_content)
            notes.info("The earlier config.yaml differs, and is kept as %s.", backup_name)
    (staging_folder / name).write_bytes(content)


def _write_manifest(folder: Path, results: PaperResults, quick: bool, started: float) -> None:
    """Write manifest.json. It must come last, since it holds the hash of every other file in the folder."""
    manifest = _describe_environment() | {
        "seed": results.config.seed,
        "quick": quick,
        "seconds": round(time.monotonic() - started, 1),
        "fit_seconds": {experiment.name: round(result.seconds, 1) for experiment, result in results.fits.items()},
        "files_sha256": file_hashes(folder),
    }
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n", "utf-8")


def _describe_environment() -> dict[str, Any]:
    """Return the versions of the packages, the hardware, and the hashes of the catalogues (section 2.14)."""
    data_files = (*DURBALA_FILES, *PUBLIC_SURVEYS["resolve"].files)
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in RECORDED_PACKAGES},
        "hardware": {
            "system": platform.platform(),
            "processor": _processor_name(),
            "cores_used": worker_threads(),
            "jax_device": jax.devices()[0].device_kind,
        },
        "data_sha256": {name: PUBLIC_FILES[name].sha256 for name in data_files},
    }


def _processor_name() -> str:
    """Return the processor's model. On Linux it is read from /proc, since `platform` knows only the architecture."""
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(models, platform.processor() or platform.machine())
