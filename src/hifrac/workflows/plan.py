"""Choose 21 cm follow-up targets, or forecast what an observation of fixed depth would detect."""

import math
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from dataclasses import field as attribute
from functools import cached_property, partial
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from hifrac.catalogues.choices import their_column
from hifrac.catalogues.loading import LoadedCatalog
from hifrac.catalogues.matched import ALFALFA
from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.models.model import Model, load
from hifrac.models.predictor import provenance_of
from hifrac.observing import detection
from hifrac.observing.access import PlanFlag, count_skipped, describe_skipped
from hifrac.observing.blind_surveys import Alfalfa, Exposure
from hifrac.observing.fields.choice import outside_fields
from hifrac.observing.outputs import PLAN_COLUMNS
from hifrac.observing.plans import access_of, forecast_table, target_table
from hifrac.observing.programme import Programme
from hifrac.observing.proposal import Proposal, counted
from hifrac.observing.setups import check_budget, choose_instrument, fixed_centres
from hifrac.observing.targets import Ranking, TargetRequest
from hifrac.observing.telescopes import Instrument, Telescope
from hifrac.observing.yields import Yield
from hifrac.progress import notes
from hifrac.report.plan_files import check_files, write_files
from hifrac.sky.places import Place
from hifrac.tables.arrow import BATCH_ROWS, to_numpy
from hifrac.tables.large import StoredRows
from hifrac.tables.memory import Catalog
from hifrac.tables.new_columns import count_flags
from hifrac.totals.knowledge import load_with_model
from hifrac.totals.streaming import is_large
from hifrac.workflows.result import Result


@dataclass(frozen=True)
class Plan(Result):
    """What `plan` found. Printing it gives the summary.

    Attributes
    ----------
    instrument : Instrument
        The telescope or survey, with any changes.
    detections : Yield
        The new detections to expect. Galaxies that are already detected do not count.
    hours : float or None
        The clock time used, where there is a budget.
    skipped : dict of str to int
        How many rows were set aside, by reason.
    rows : ndarray or None
        The targets' rows in the catalogue, best first; None where every row is forecast.

    Examples
    --------
    >>> result = hifrac.plan("examples/skyserver_simulated.csv", telescope="gbt", hours=10)
    >>> len(result.table) == result.detections.targets
    True
    """

    instrument: Instrument
    detections: Yield
    hours: float | None
    skipped: dict[str, int]
    rows: np.ndarray | None
    _new: StoredRows = attribute(repr=False)
    _loaded: LoadedCatalog = attribute(repr=False)
    _proposal: Proposal | None = attribute(default=None, repr=False)

    @property
    def new_columns(self) -> pa.Table:
        """The columns that `table` adds."""
        return self._new.whole

    @property
    def curve(self) -> dict[float, Yield]:
        """The yield of the best plan for budgets from zero to twice the one given, by hours."""
        return {} if self._proposal is None else self._proposal.curve

    @property
    def fields(self) -> Any:
        """An array's pointings, with their times and yields. None for a dish, or where every row is forecast."""
        return self._in_callers_kind(None if self._proposal is None else self._proposal.fields)

    @property
    def overhead_share(self) -> float | None:
        """The share of `hours` that is spent neither on source nor on OFF scans."""
        return None if self._proposal is None else (spent := self._proposal.time_spent).overheads / spent.total

    def head(self, n: int = 10) -> str:
        """The first `n` fields and targets, as text. Empty where every row is forecast."""
        return "" if self._proposal is None else self._proposal.head(n)

    @cached_property
    def table(self) -> Any:
        """The rows with the new columns, as the kind of table that was given (astropy for a path)."""
        return self._loaded.extended(PLAN_COLUMNS, self.new_columns, self.rows)

    def _summary_lines(self) -> list[str]:
        n_targets, name = f"{self.detections.targets:,}", self.instrument.name
        from_prior = self.detections.from_prior
        fields = None if self._proposal is None else self._proposal.fields
        where = "" if fields is None else f" in {counted(len(fields), 'field', 'fields')}"
        lines = [
            f"Galaxies open to {name}: {n_targets}"
            if self.hours is None
            else f"Targets for {name}: {n_targets}{where}, in {self.hours:,.2f} hours",
            f"Expected new detections: {self.detections}",
            f"Of those, resting on the prior (less HI than the training surveys could see): {from_prior:,.1f} "
            f"({from_prior / (self.detections.expected or 1):.0%})",
        ]
        if self._proposal is not None:
            lines.append(f"Lost to overheads: {self._proposal.time_spent}")
        if self.skipped:
            lines.append(f"Set aside: {describe_skipped(self.skipped)}")
        for flag in PlanFlag.CONFUSED, PlanFlag.RESOLVED:
            if count := self._n_flagged[flag.word]:
                lines.append(f"Flagged {flag.word} ({flag.meaning}): {count:,}")
        return lines

    @cached_property
    def _n_flagged(self) -> Counter[str]:
        """Among the rows that have a chance."""
        parts = (self._new[start : start + BATCH_ROWS] for start in range(0, len(self.new_columns), BATCH_ROWS))
        return sum(
            (count_flags(part["plan_flags"].filter(to_numpy(part["p_detect"]) > 0)) for part in parts), Counter()
        )

    def _main_table(self) -> pa.Table:
        return self.new_columns


@takes_reading_options
def plan(
    catalog: Catalog,
    output: str | os.PathLike | None = None,
    *,
    telescope: str | os.PathLike | Telescope | None = None,
    hours: float | None = None,
    detections: float | None = None,
    field: Sequence[Place] | None = None,
    survey: str | os.PathLike | None = None,
    minutes: float | None = None,
    rms: float | None = None,
    snr: float | None = None,
    rank: str = "yield",
    quantile: float = 0.16,
    max_width: float | None = None,
    overhead: float | None = None,
    min_minutes: float | None = None,
    max_minutes: float | None = None,
    ignore_hi: bool = False,
    figure: str | os.PathLike | bool = True,
    report: str | os.PathLike | None = None,
    source_list: str | os.PathLike | None = None,
    names: str | None = None,
    model: str | os.PathLike | Model = "population",
    **options: Unpack[ReadingOptions],
) -> Plan:
    """Choose 21 cm targets and times for a number of hours or of detections or, with neither, forecast every row.

    Parameters
    ----------
    catalog : path, or astropy, pandas or Arrow table
        The galaxies.
    output : path, optional
        The file to write. Its extension picks the format.
    telescope : str or path, optional
        A preset, such as "gbt", or a YAML file.
    hours : float, optional
        The budget of clock time, overheads included.
    detections : float, optional
        In place of `hours`: take the least time in which this many detections are expected.
    field : (RA, Dec), SkyCoord, or a sequence of them, optional
        The only pointings of an array to observe, in degrees or as sexagesimal text.
    survey : str or path, optional
        A blind survey to forecast, such as "wallaby", or a YAML file.
    minutes : float, optional
        One time on source for every galaxy, or every field.
    rms : float, optional
        One noise for every galaxy, or at every field's centre, in mJy for channels of 10 km/s.
    snr : float, optional
        The integrated S/N that counts as a detection: 5 by default.
    rank : {"yield", "quantile", "gas-fraction"}
        Aim at the most detections ("yield"), or put first the highest `quantile` of M_HI/M* ("quantile") or its
        highest median ("gas-fraction").
    quantile : float
        Both gas rankings observe a target until its chance is 1 − `quantile`.
    max_width : float, optional
        Pass over galaxies whose 68% interval is wider than this, in dex.
    overhead, min_minutes, max_minutes : float, optional
        In place of the telescope's own, all in minutes a target or field.
    ignore_hi : bool
        Leave out the table's HI measurements and limits.
    figure : path or bool
        Where to plot yield against hours. True puts it beside `output`, and False omits it.
    report : path, optional
        A folder for the proposal's page, with its figures, tables and source list.
    source_list : path, optional
        The targets, or an array's fields, for the GBT (.cat) or the VLA (.pst).
    names : str, optional
        The column that names the targets in those, if not one such as `name` or `objID`.
    model : str, path or Model
        "population", "alfalfa-detected" or a model file.
    {reading options}

    Returns
    -------
    Plan

    Examples
    --------
    >>> found = hifrac.plan("examples/skyserver_simulated.csv", telescope="gbt", hours=10).detections
    >>> found.p16 <= found.expected <= found.p84
    True
    """
    ranking = Ranking(rank, quantile, math.inf if max_width is None else max_width)
    times = {"overhead_minutes": overhead, "min_minutes": min_minutes, "max_minutes": max_minutes}
    scope, depth = choose_instrument(telescope, survey, minutes, rms, snr, times)
    check_budget(hours, detections, scope, depth, ranking)
    centres, chooses = fixed_centres(field, scope, ranking), hours is not None or detections is not None
    files = check_files(catalog, output, figure, report, source_list, names, chooses)
    instrument = scope or depth
    assert instrument is not None
    need = ("distance", "position") if instrument.needs_positions else ("distance",)
    forecast = ALFALFA if isinstance(depth, Alfalfa) else None
    as_text = files.report is not None and output is None
    loaded, sample = load_with_model(catalog, load(model), options, ignore_hi, need, output, as_text, forecast)
    if names is not None:
        their_column(loaded.header, names, "--names")
    if telescope is not None or survey is not None:
        notes.info("%s. Source: %s. Confidence: %s.", instrument.name, instrument.source, instrument.confidence)

    if scope is not None and (chooses or centres is not None):
        flags = np.concatenate(list(sample.map("Checking access", partial(access_of, sample, instrument))))
        if centres is not None:
            flags |= PlanFlag.OUTSIDE_FIELDS.where(outside_fields(sample, scope, centres))
        snr, exposure = detection.TARGETED_SNR if snr is None else snr, depth if isinstance(depth, Exposure) else None
        programme = Programme(TargetRequest(sample, flags, scope, snr, ranking, exposure, centres))
        hours = hours if detections is None else programme.hours_for(detections)
        result = _forecast_fields(programme, loaded) if hours is None else _choose(programme, hours, loaded, names)
    else:
        assert depth is not None
        new, found, flags = forecast_table(sample, scope, depth, is_large(catalog))
        result = Plan(instrument, found, None, count_skipped(flags), None, new, loaded, _catalog=loaded.catalog)
        if scope is not None and scope.primary_beam_arcmin:
            notes.info("Each row is forecast on axis, in a pointing of its own. --field RA DEC forecasts one field.")

    about = {"hifrac_instrument": instrument.model_dump_json(), "hifrac_plan": str(result).replace("\n", "; ")}
    provenance = provenance_of(sample.model, loaded.reading) | about
    write_files(files, loaded, result._new, result._proposal, str(result), provenance)
    return result


def _choose(programme: Programme, hours: float, loaded: LoadedCatalog, names: str | None) -> Plan:
    request, targets = programme.request, programme.targets(hours)
    new = target_table(request.sample, request.flags, request.telescope, targets, hours, request.snr)
    proposal, used = Proposal(programme, hours, targets, new, loaded, names), round(targets.seconds.sum()) / 3600
    joined = StoredRows(iter([new]))
    return Plan(
        request.telescope,
        proposal.detections,
        used,
        programme.skipped,
        targets.rows,
        joined,
        loaded,
        proposal,
        _catalog=loaded.catalog,
    )


def _forecast_fields(programme: Programme, loaded: LoadedCatalog) -> Plan:
    request = programme.request
    assert request.exposure is not None
    targets = programme.targets(request.least_seconds / 3600)
    on_disk, in_fields = is_large(loaded.catalog), (targets, request.flags)
    new, found, _ = forecast_table(request.sample, request.telescope, request.exposure, on_disk, in_fields)
    return Plan(request.telescope, found, None, programme.skipped, None, new, loaded, _catalog=loaded.catalog)
