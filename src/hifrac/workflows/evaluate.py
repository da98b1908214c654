"""Score a model against a user's measurements and upper limits."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from hifrac.catalogues.loading import LoadedCatalog, load_catalog
from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.errors import HifracError
from hifrac.galaxies.flags import Flag
from hifrac.models.model import Model, load
from hifrac.models.predictor import provenance_of
from hifrac.progress import notes
from hifrac.report.folder import format_for_galaxies
from hifrac.sky.positions import Place
from hifrac.surveys.own import StatedDepth, describe_survey, own_survey, selection_is_unknown
from hifrac.surveys.public import seen_in_training
from hifrac.surveys.same_galaxy import find_duplicates
from hifrac.surveys.survey import Survey
from hifrac.tables.memory import Catalog
from hifrac.tables.writing import is_plain_text, write_table
from hifrac.totals.groups import By
from hifrac.validation.calibration import check_calibration
from hifrac.validation.centre import Centre
from hifrac.validation.deficiency_groups import DEFAULT_CAP_DEX, DeficiencyMeans, check_cap, mean_deficiencies
from hifrac.validation.division import Division
from hifrac.validation.outputs import EVALUATION_COLUMNS, compare_each_galaxy
from hifrac.validation.summary import HEADLINE_METRICS, Summary, metrics_row, metrics_table, summarise
from hifrac.validation.survey_scores import SurveyScores, score_survey
from hifrac.workflows.result import Destination, GroupedResult

MOST_MODELS = 6
UNKNOWN_SELECTION = (
    "The table lists only detections. Unless every target was detected, they are richer in HI than their peers, and "
    "a model of the whole population will seem too low. Give upper limits, or --flux-limit, for a fair score."
)


@dataclass(frozen=True)
class Evaluation(GroupedResult):
    """What `evaluate` found. Printing it gives the summary.

    Attributes
    ----------
    summaries : dict of str to Summary
        Each model's scores under its label, the main model first.
    cautions : list of str
        What limits the meaning of the scores.
    scored : dict of str to SurveyScores
        Each model's scores for every row.

    Examples
    --------
    >>> result = hifrac.evaluate("examples/survey_simulated.csv")
    >>> result.summary.n
    600
    """

    summaries: dict[str, Summary]
    cautions: list[str]
    scored: dict[str, SurveyScores] = field(repr=False)
    _means: DeficiencyMeans = field(repr=False)
    _metrics: pa.Table = field(repr=False)
    _new_columns: pa.Table = field(repr=False)
    _loaded: LoadedCatalog = field(repr=False)
    _survey: Survey = field(repr=False)

    @property
    def summary(self) -> Summary:
        """The main model's scores: `summary["nll"]` has a `value`, a `low` and a `high`."""
        return next(iter(self.summaries.values()))

    @cached_property
    def metrics(self) -> Any:
        """The rows of metrics.csv."""
        return self._in_callers_kind(self._metrics)

    @cached_property
    def groups(self) -> Any:
        """The rows of deficiency.csv: each group's mean deficiency by both estimates, the whole sample first."""
        return self._in_callers_kind(self._means.table())

    @cached_property
    def table(self) -> Any:
        """Every row, with its prediction, how unusual its HI is, and its deficiency."""
        return self._loaded.extended(EVALUATION_COLUMNS, self._new_columns)

    def _summary_lines(self) -> list[str]:
        lines = []
        for name, summary in self.summaries.items():
            lines.append(f"{name}: {summary.n:,} galaxies, {summary.n_detections:,} detected")
            lines += [f"  {m:11} {summary[m]:.3f}" for m in HEADLINE_METRICS]
            if check := self.scored[name].detections:
                lines.append(f"  detected    {check.observed:.3f}, forecast {check.forecast:.3f} ± {check.scatter:.3f}")
            lines += [f"  {problem}" for problem in check_calibration(self.scored[name].scores).problems]
        return [*lines, *self._means.summary()]

    def _main_table(self) -> pa.Table:
        return self._means.table()

    def _tables_to_print(self) -> list[pa.Table]:
        return [self._means.in_words()] if super()._tables_to_print() else []

    def _write_report(self, folder: Path, table_format: str) -> None:
        from hifrac.report.deficiency_sections import deficiency_sections
        from hifrac.report.evaluation_page import write_evaluation_page

        write_table(folder / "metrics.csv", self._metrics)
        write_table(folder / "deficiency.csv", self._means.table())
        if table_format == "tex":
            write_table(folder / "deficiency.tex", self._means.table(), self._provenance)
        table_format = format_for_galaxies(table_format, len(self._survey))
        new = self._new_columns
        self._loaded.write(folder / f"evaluated_galaxies.{table_format}", EVALUATION_COLUMNS, new, self._provenance)
        deficiencies = deficiency_sections(folder, self._survey.galaxies, new, self._means)
        write_evaluation_page(
            folder, self._survey, self.scored, self.summaries, self.cautions, deficiencies, self._provenance
        )


@takes_reading_options
def evaluate(
    catalog: Catalog,
    output: str | os.PathLike | None = None,
    *,
    by: By = (),
    centre: Place | None = None,
    cap: float = DEFAULT_CAP_DEX,
    model: str | os.PathLike | Model = "population",
    compare: Sequence[str | os.PathLike | Model] = (),
    flux_limit: float | None = None,
    blank_is_undetected: bool = False,
    table_format: str = "csv",
    **options: Unpack[ReadingOptions],
) -> Evaluation:
    """Score a model against measurements and upper limits, and find the galaxies with unusual HI.

    Parameters
    ----------
    catalog : path, or astropy, pandas or Arrow table
        Galaxies with ``log_mhi`` or ``log_mhi_limit``.
    output : path, optional
        A folder for the report and its tables, or a ``.tex`` file for the groups alone.
    by : str, sequence of str, or mapping
        Columns to divide by for mean deficiencies, as in `census`; also ``centre_deg`` and ``hifrac_environment``.
    centre : (ra, dec) or SkyCoord, optional
        In degrees, or as sexagesimal text. It adds ``centre_deg``, which `by` defaults to.
    cap : float
        In a mean, a deficiency above this many dex counts as this many.
    model : str, path or Model
        "population", "alfalfa-detected" or a model file.
    compare : sequence of str, path or Model
        Up to five more models, scored on the same rows.
    flux_limit : float, optional
        The depth of a catalogue that has no upper limits: the flux in Jy km/s that it detects half the time.
    blank_is_undetected : bool
        Rows without HI were observed to `flux_limit`, and not detected.
    table_format : str
        Of the table of galaxies in `output`: csv, fits, parquet, ecsv, vot, tsv or tex. The last also writes the
        groups in LaTeX.
    {reading options}

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> coverage = hifrac.evaluate("examples/survey_simulated.csv").summary["coverage68"]
    >>> coverage.low < coverage.value < coverage.high
    True
    """
    depth = StatedDepth(flux_limit, blank_is_undetected)
    check_cap(cap)
    place = None if centre is None else Centre.of(centre)
    galaxies_name = f"evaluated_galaxies.{table_format}"
    files = ["metrics.csv", "deficiency.csv", galaxies_name]
    files += ["deficiency.tex", "evaluated_galaxies.csv"] if table_format == "tex" else []
    destination = Destination.checked(output, table_format, files, inputs=[catalog])
    others = [compare] if isinstance(compare, str | os.PathLike | Model) else compare
    models = {one.label: one for one in map(load, [model, *others])}
    if len(models) > MOST_MODELS:
        raise HifracError(f"--compare takes at most {MOST_MODELS - 1} models; got {len(models) - 1}.")
    main = next(iter(models.values()))
    raw = list(dict.fromkeys(name for one in models.values() for name in one.raw_columns))
    need = list(dict.fromkeys([*(need for one in models.values() for need in one.needs), "hi"]))
    need += ["position"] if place else []
    keep_text = destination.folder is not None and is_plain_text(galaxies_name)
    loaded = load_catalog(catalog, options, raw=raw, need=need, keep_text=keep_text)
    division = Division.of(loaded, by, place is not None)
    survey = own_survey(loaded, "the table", depth)

    scored = {name: score_survey(one, survey) for name, one in models.items()}
    shared = np.logical_and.reduce([part.scores.scored for part in scored.values()])
    if not shared.any():
        raise HifracError(f"No row of {survey.name} has both HI data and the inputs for a prediction.")
    notes.info("%s", describe_survey(survey))
    # The HI must have no say in which of a galaxy's rows is scored.
    duplicates = find_duplicates(survey.rows(shared).without_hi())
    duplicates.announce()
    shared[np.flatnonzero(shared)] = ~duplicates.repeats
    scored = {name: part.only(shared) for name, part in scored.items()}
    cautions = [UNKNOWN_SELECTION] if selection_is_unknown(survey) and main.describes == "population" else []
    cautions += [text for one in models.values() for text in seen_in_training(one.file, loaded.reading.surveys)]
    if n_outside := int(Flag.OUT_OF_DOMAIN.within(scored[main.label].flags)[shared].sum()):
        cautions.append(f"The scores include {n_outside:,} rows flagged out_of_domain.")
    for caution in cautions:
        notes.warning("%s", caution)

    summaries = {name: summarise(part.scores) for name, part in scored.items()}
    rows = []
    for name, part in scored.items():
        names = {"model": name, "inputs": "all", "split": "all"}
        rows.append(metrics_row(summaries[name], **names))
        rows.append(metrics_row(summarise(part.scores.shifted(-survey.galaxies.log_mstar)), target="log_gs", **names))
        if part.with_errors is not None:
            rows.append(metrics_row(summarise(part.with_errors), variant="with_errors", **names))
    new, counted = compare_each_galaxy(main, survey, place), np.flatnonzero(shared)
    means = mean_deficiencies(survey, new, counted, division.groupings(loaded, survey, new, counted), cap)
    provenance = provenance_of(main, loaded.reading)
    result = Evaluation(
        summaries,
        cautions,
        scored,
        means,
        metrics_table(rows),
        new,
        loaded,
        survey,
        _catalog=catalog,
        _provenance=provenance,
    )
    with destination.staging_folder("scores") as folder:
        result._write(destination, folder)
    return result
