"""The two kinds of plan: targets for a budget of hours, and a forecast for every row at a fixed depth."""

import numpy as np
import pyarrow as pa

from hifrac.observing import detection
from hifrac.observing.access import UNOBSERVABLE, PlanFlag, access_flags, sky_and_velocity
from hifrac.observing.blind_surveys import Exposure, FixedDepth
from hifrac.observing.fields.placement import Placement
from hifrac.observing.outputs import PLAN_COLUMNS
from hifrac.observing.signals import Signals, neighbours_in_beam
from hifrac.observing.targets import Targets
from hifrac.observing.telescopes import Instrument, Telescope
from hifrac.observing.yields import Yield, forecast_yield, representatives
from hifrac.progress import notes
from hifrac.tables.arrow import to_numpy
from hifrac.tables.large import StoredRows
from hifrac.totals.knowledge import HIPosterior, ModelledCatalog


def access_of(sample: ModelledCatalog, instrument: Instrument, known: HIPosterior, rows: np.ndarray) -> np.ndarray:
    return access_flags(known, instrument) | PlanFlag.DETECTED.where(sample.listed[rows])


def target_table(
    sample: ModelledCatalog, flags: np.ndarray, telescope: Telescope, targets: Targets, hours: float, snr: float
) -> pa.Table:
    time_hours, used_hours = targets.seconds / 3600, targets.seconds.sum() / 3600
    if used_hours > hours * (1 - 1e-10):
        # So that no rounding of the column's sum can pass the budget.
        time_hours[np.flatnonzero(time_hours > hours * 1e-9)[-1]] -= hours * 1e-10
    elif hours - used_hours > telescope.clock_seconds(telescope.max_minutes) / 3600:
        notes.info("Only %.2f of %g hours are useful: add galaxies, or allow longer on each.", used_hours, hours)
    place, neighbours = np.empty(len(sample), int), neighbours_in_beam(sample, targets.rows, telescope)
    place[targets.rows] = np.arange(len(targets.rows))

    def one_chunk(known: HIPosterior, rows: np.ndarray) -> pa.Table:
        order = place[rows]
        threshold = detection.threshold_in(known.galaxies, telescope, targets.minutes[order], snr)
        placement = None if targets.placement is None else targets.placement[order]
        times = order + 1, targets.minutes[order], time_hours[order], placement
        return PLAN_COLUMNS.table(Signals(known, telescope, snr, threshold, flags[rows], neighbours[rows], *times))

    return pa.concat_tables(sample.map("Forecasting lines", one_chunk, targets.rows))


def forecast_table(
    sample: ModelledCatalog,
    telescope: Telescope | None,
    depth: FixedDepth,
    on_disk: bool,
    in_fields: tuple[Targets, np.ndarray] | None = None,
) -> tuple[StoredRows, Yield, np.ndarray]:
    """With the new detections to expect, if every row that can be observed is, and each row's bits of PlanFlag.

    Rows are observed on axis, or else `in_fields`, which gives their flags too.
    """
    instrument = telescope or depth
    neighbours = neighbours_in_beam(sample, slice(None), instrument)
    placement, shares = (None, None) if in_fields is None else _for_every_row(sample, in_fields[0])
    flags, chances = np.empty(len(sample), np.uint32), np.empty(len(sample), np.float32)

    def signals(known: HIPosterior, rows: np.ndarray) -> Signals:
        minutes = hours = placed = None
        if not isinstance(depth, Exposure):
            threshold = depth.threshold(known.galaxies)
        else:
            minutes = depth.minutes_at(known.galaxies.dec)
            hours = depth.telescope.clock_seconds(minutes) / 3600
            if placement is not None and shares is not None:
                placed, hours = placement[rows], shares[rows]
                minutes = np.where(placed.inside, placed.minutes, minutes)
            threshold = detection.threshold_in(known.galaxies, depth.telescope, minutes, depth.snr)
        times = None, minutes, hours, placed
        access = access_of(sample, instrument, known, rows) if in_fields is None else in_fields[1][rows]
        return Signals(known, instrument, depth.snr, threshold, access, neighbours[rows], *times)

    def one_chunk(known: HIPosterior, rows: np.ndarray) -> pa.Table:
        table = PLAN_COLUMNS.table(found := signals(known, rows))
        flags[rows], chances[rows] = found.access, to_numpy(table["p_detect"])
        return table

    table = StoredRows(sample.map("Forecasting lines", one_chunk), on_disk)
    if (UNOBSERVABLE | PlanFlag.NO_POSITION).within(flags).all():
        notes.info("%s can observe none of these galaxies; p_detect_if_observed ignores that.", instrument.name)
    if depth.sky_share < 1:
        text = "%s maps %.0f%% of its range of declination. p_detect allows for that; p_detect_if_observed does not."
        notes.info(text, depth.name, 100 * depth.sky_share)
    in_reach = np.flatnonzero(~PlanFlag.barred(flags))
    known = sample.at(few := in_reach[representatives(len(in_reach))])
    log_floor = sample.model.file.floor_at(known.galaxies.log_mstar)
    found = forecast_yield(chances[in_reach], known, log_floor, *signals(known, few).threshold, depth.sky_share)
    return table, found, flags


def _for_every_row(sample: ModelledCatalog, targets: Targets) -> tuple[Placement, np.ndarray]:
    """The placement and the hours. Rows that are no targets may lie in a field too, but have no share of its time."""
    assert targets.placement is not None
    placement, hours = targets.placement.fields.place(*sky_and_velocity(sample)), np.zeros(len(sample))
    placement.field[targets.rows], placement.response[targets.rows] = (
        targets.placement.field,
        targets.placement.response,
    )
    hours[targets.rows] = targets.seconds / 3600
    return placement, hours
