"""Fit a model to a user's own surveys, or rebuild a shipped one."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from hifrac import __version__
from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.errors import HifracError
from hifrac.fitting.direct_fits import AdaptingLearner, FromScratchLearner, check_adaptable
from hifrac.galaxies.features import ENVIRONMENT, FEATURES, UNKNOWN_ENVIRONMENT, extra_column_names
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX
from hifrac.models.file import HEADER_KEY
from hifrac.models.model import Model, load
from hifrac.models.outputs import PREDICTION_COLUMNS
from hifrac.observing.plan_table import PLAN_COLUMNS
from hifrac.progress import notes
from hifrac.report.folder import check_folder, staged_report
from hifrac.surveys.outputs import ALFALFA_COLUMNS, HI_CATALOG_COLUMNS
from hifrac.surveys.own import StatedDepth, selection_is_unknown
from hifrac.surveys.public import seen_in_training
from hifrac.surveys.survey import Survey
from hifrac.tables.atomic import check_destination, refuse_overwriting
from hifrac.tables.memory import Catalog, as_astropy, is_list_of_rows
from hifrac.totals.outputs import CENSUS_COLUMNS
from hifrac.validation.audit import refuse_leaks
from hifrac.validation.centre import CENTRE_COLUMN
from hifrac.validation.cross_validation import cross_validate, score_file
from hifrac.validation.leaks import audit_features
from hifrac.validation.outputs import EVALUATION_COLUMNS
from hifrac.validation.own_sample import Joined, join, read_catalog
from hifrac.validation.rebuild import rebuild
from hifrac.validation.summary import METRICS, Summary, paired_difference, summarise

# The fewest galaxies, and detections among them. Each further feature asks for more of both.
FEWEST_TO_ADAPT, FEWEST_FROM_SCRATCH, MORE_PER_FEATURE = (50, 20), (200, 50), 10
MOST_FEATURES = 50
FEWEST_VALUES_OF_A_FEATURE = 30
# Every command but `predict` takes in the HI data, so none of their own columns can be an input.
FROM_HI = {
    name
    for outputs in (ALFALFA_COLUMNS, HI_CATALOG_COLUMNS, EVALUATION_COLUMNS, PLAN_COLUMNS, CENSUS_COLUMNS)
    for name in outputs.names
} - {*PREDICTION_COLUMNS.names, CENTRE_COLUMN}


@takes_reading_options
def train(
    catalog: Catalog | Sequence[Catalog] | None = None,
    output: str | os.PathLike | None = None,
    *,
    model: str | os.PathLike | Model = "population",
    from_scratch: bool = False,
    features: str | Sequence[str] = (),
    flux_limit: float | Sequence[float] | None = None,
    blank_is_undetected: bool = False,
    complete: bool = False,
    name: str | None = None,
    report: str | os.PathLike | None = None,
    seed: int = 0,
    recipe: str | os.PathLike | None = None,
    **options: Unpack[ReadingOptions],
) -> Model:
    """Adapt a model to your own HI surveys, or fit a new one. With no catalogue, rebuild a shipped model.

    Parameters
    ----------
    catalog : path, table or sequence of them, optional
        Galaxies with ``log_mhi`` or ``log_mhi_limit``. One that several catalogues have counts once.
    output : path, optional
        The model file to write.
    model : str, path or Model
        The model to adapt, and to compare with.
    from_scratch : bool
        Fit these galaxies alone.
    features : str or sequence of str
        Further numeric columns to use as inputs. Any that comes from the HI data is refused.
    flux_limit : float or sequence of float, optional
        The depth in Jy km/s of a catalogue that has no upper limits: one for all, or one for each.
    blank_is_undetected : bool
        Rows without HI were observed to `flux_limit`, and not detected.
    complete : bool
        A catalogue without limits detected every galaxy that it looked at.
    name : str, optional
        The model's name in its outputs.
    report : path, optional
        A folder for the held-out scores and their figures.
    seed : int
        Of the folds and the fit.
    recipe : str or path, optional
        With no catalogue: "population", which is the default, "alfalfa-detected", or a YAML file.
    {reading options}

    Returns
    -------
    Model
        Its ``file.training["held_out"]`` has the scores before and after.

    Examples
    --------
    >>> hifrac.train("examples/survey_simulated.csv", "mine.safetensors", name="mine").name
    'mine'
    """
    is_several = isinstance(catalog, list | tuple) and not is_list_of_rows(catalog) and as_astropy(catalog) is None
    catalogs: list[Any] = [] if catalog is None else list(catalog) if is_several else [catalog]  # type: ignore[arg-type]
    features = [features] if isinstance(features, str) else list(features)
    if output is not None:
        _check_output(output, [*catalogs, model, recipe])
    if catalogs and recipe is not None:
        raise HifracError("--recipe rebuilds a shipped model from the public surveys, and takes no catalogue.")
    if not catalogs:
        given = from_scratch, features, flux_limit, blank_is_undetected, complete, name, report, seed
        has_reading_options = any(value is not True and value not in (None, {}) for value in options.values())
        if any(given) or has_reading_options or model != "population":
            raise HifracError("Give a CATALOG to train on. Without one, the only options are --recipe and -o.")
        trained = rebuild(os.fspath(recipe or "population"))
        if output is not None:
            trained.save(output)
        return trained

    name = name or ("own" if from_scratch else "adapted")
    _check_options(name, seed, features)
    folder = None if report is None else check_folder(report, catalogs, ["report.html", "metrics.csv"], "--report")
    base, depths = load(model), _depths(flux_limit, blank_is_undetected, len(catalogs))
    if not from_scratch:
        check_adaptable(base.file)
    names = tuple(
        dict.fromkeys([*(FEATURES if from_scratch else base.features), *(EXTRA_COLUMN_PREFIX + f for f in features)])
    )
    read = [
        read_catalog(one, number, depth, names, options)
        for number, (one, depth) in enumerate(zip(catalogs, depths, strict=True), 1)
    ]
    surveys = [one.survey for one in read]
    for one in read:
        audit_features(one.survey, one.reading, extra_column_names(names), FROM_HI)
        _check_selection(one.survey, base.describes == "detections" and not from_scratch, complete)
    joined = join(surveys, names)
    _check_amount(joined, from_scratch, len(features))
    sample = joined.sample
    common = np.isfinite(sample.values).sum(axis=1) >= FEWEST_VALUES_OF_A_FEATURE
    if rare := [feature for feature in features if not common[names.index(EXTRA_COLUMN_PREFIX + feature)]]:
        raise HifracError(f"--feature {rare[0]}: fewer than {FEWEST_VALUES_OF_A_FEATURE} galaxies have a value.")

    learner = FromScratchLearner(len(sample), seed) if from_scratch else AdaptingLearner(base.file, len(sample), seed)
    fitted = sample.with_features(np.array(names)[common].tolist()) if from_scratch else sample
    result = cross_validate(learner, fitted, joined.groups)
    file, scores = result.file, {name: result.scores}
    if len(redshifts := joined.redshift[np.isfinite(joined.redshift)]):
        # The fit has taken up any evolution out to these galaxies.
        file = replace(file, evolution=replace(file.evolution, redshift=round(float(np.median(redshifts)), 4)))
    remarks = [f"{base.name} takes other inputs, so the new model is not compared with it."]
    if set(base.features) <= set(names):
        before = score_file(base.file, sample[result.held_out])
        scores = {base.label: before} | scores
        change = paired_difference(result.scores, before)["nll"]
        remarks = [f"The held-out NLL changes by {change:+.3f}: {_verdict(*change, base.name)}."]
        if change.low > 0 and isinstance(learner, AdaptingLearner):
            file = learner.unchanged(sample)
            remarks.append(f"The corrections were therefore dropped: the saved model predicts as {base.name} does.")
        remarks += seen_in_training(base.file, [survey for one in read for survey in one.reading.surveys])
    if from_scratch and sample.seen.truncated.all():
        remarks.append(
            "With detections alone, what it says of fainter galaxies is an extrapolation. Adapting is safer."
        )
    if not options.get(
        "environment", True
    ):  # The fit has taken up these galaxies' surroundings, which must not count twice.
        blind = tuple(UNKNOWN_ENVIRONMENT if one == ENVIRONMENT else one for one in file.scaling.names)
        file = replace(file, scaling=replace(file.scaling, names=blind))
    for remark in remarks:
        notes.warning("%s", remark)

    summaries = {label: summarise(part) for label, part in scores.items()}
    record = {
        "hifrac_version": __version__,
        "adapted_from": None if from_scratch else base.label,
        "seed": seed,
        "n_galaxies": len(sample),
        "catalogs": [one.record() for one in read],
        "held_out": {
            when: _record(s) for when, s in zip(("after", "before"), reversed(summaries.values()), strict=False)
        },
        "remarks": remarks,
    }
    trained = Model(replace(file, name=name, training=record))
    if folder is not None:
        from hifrac.report.training_page import write_training_report

        properties = sample.log_mstar, joined.colour, joined.r50_kpc
        with staged_report(folder, "scores", catalogs) as (stage, staging):
            write_training_report(stage, trained, scores, summaries, [part[result.held_out] for part in properties])
            if output is not None:
                trained.save(staging.file(output))
    elif output is not None:
        trained.save(output)
    return trained


def _verdict(change: float, low: float, high: float, base_name: str) -> str:
    if low > 0 or high < 0:
        return f"the new model is {'worse' if low > 0 else 'better'} than {base_name} on these galaxies"
    return f"the new model is {'worse' if change > 0 else 'better'} than {base_name}, but by no more than chance"


def _record(summary: Summary) -> dict[str, Any]:
    finite = {
        metric: round(value, 4) for metric in (*METRICS, "mean_pit") if np.isfinite(value := summary[metric].value)
    }
    return {"n": summary.n} | finite


def _check_output(output: str | os.PathLike, inputs: Sequence[Any]) -> None:
    if os.fspath(output) == "-":
        raise HifracError("A model cannot go to standard output. Give a file name, such as mine.safetensors.")
    check_destination(output)
    if not (target := Path(output).expanduser()).is_file():
        return
    refuse_overwriting(output, inputs)
    with target.open("rb") as file:
        start = file.read(64)
    if start and f'"__metadata__":{{"{HEADER_KEY}"'.encode() not in start:
        raise HifracError(f"The output {output} exists, and is not a hifrac model. Choose another name.")


def _check_options(name: str, seed: int, features: Sequence[str]) -> None:
    if not re.fullmatch(r"\w[\w.-]{0,39}", name, re.ASCII):
        raise HifracError(f"--name takes up to 40 letters, digits, dots, dashes and underscores; got {name!r}.")
    if seed < 0:
        raise HifracError(f"--seed takes a whole number from 0; got {seed}.")
    if len(features) > MOST_FEATURES:
        raise HifracError(f"--feature takes at most {MOST_FEATURES} columns; got {len(features)}.")
    refuse_leaks(features, FROM_HI)


def _depths(
    flux_limit: float | Sequence[float] | None, blank_is_undetected: bool, n_catalogs: int
) -> list[StatedDepth]:
    limits = np.atleast_1d([] if flux_limit is None else flux_limit).tolist() or [None]
    if len(limits) not in (1, n_catalogs):
        raise HifracError(f"Give --flux-limit once, or once for each catalogue; got {len(limits)} for {n_catalogs}.")
    return [StatedDepth(limit, blank_is_undetected) for limit in limits] * (n_catalogs // len(limits))


def _check_selection(survey: Survey, describes_detections: bool, complete: bool) -> None:
    if describes_detections and not selection_is_unknown(survey):
        raise HifracError(
            f"The model to adapt describes detections only, but {survey.name} has limits. Adapt population instead, "
            "or pass --column log_mhi_limit= and no --flux-limit."
        )
    if selection_is_unknown(survey) and not complete and not describes_detections:
        raise HifracError(
            f"{survey.name} lists only detections, and a plain fit to them would overestimate the HI of other "
            "galaxies. Give the upper limits (--column log_mhi_limit=NAME), or the survey's depth in Jy km/s "
            "(--flux-limit), or --complete if it detected every galaxy that it looked at."
        )


def _check_amount(joined: Joined, from_scratch: bool, n_features: int) -> None:
    groups, more = joined.groups, MORE_PER_FEATURE * n_features
    n_galaxies, n_detections = len(np.unique(groups)), len(np.unique(groups[joined.sample.seen.detected]))
    galaxies, detections = (n + more for n in (FEWEST_FROM_SCRATCH if from_scratch else FEWEST_TO_ADAPT))
    if n_galaxies < galaxies or n_detections < detections:
        advice = (
            "Adapting needs fewer: leave out --from-scratch" if from_scratch else "`hifrac evaluate` takes any number"
        )
        raise HifracError(
            f"Too little data: there are {n_galaxies:,} distinct galaxies with {n_detections:,} detections, and this "
            f"fit needs {galaxies} with {detections}. With fewer, a gain cannot be told from chance. {advice}."
        )
