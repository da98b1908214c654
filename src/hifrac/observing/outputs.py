"""The columns that `plan` appends."""

from collections.abc import Callable
from functools import partial
from operator import attrgetter

import numpy as np
import pyarrow as pa

from hifrac.models.outputs import model_columns
from hifrac.observing.access import PlanFlag
from hifrac.observing.fields.placement import Placement
from hifrac.observing.sexagesimal import dec_text, ra_text
from hifrac.observing.signals import Signals
from hifrac.tables.new_columns import CENTRAL_QUANTILES, OutputColumn, OutputColumns

LADDER_MINUTES = (1, 5, 15, 60, 240)


def _quantiles(name: str, meaning: str, values: Callable[[Signals], np.ndarray], unit: str = "") -> list[OutputColumn]:
    def row(index: int, rows: Signals) -> np.ndarray:
        return values(rows)[index]

    return [
        OutputColumn(name.format(suffix), f"{level:.0%} quantile of {meaning}", partial(row, index), unit=unit)
        for index, (suffix, level) in enumerate(CENTRAL_QUANTILES.items())
    ]


def _of_field(
    name: str,
    meaning: str,
    values: Callable[[Placement], np.ndarray],
    unit: str = "",
    kind: pa.DataType | None = None,
    main: str = "",
) -> OutputColumn[Signals]:
    def if_placed(rows: Signals) -> np.ndarray | None:
        return None if rows.placement is None else values(rows.placement)

    return OutputColumn(name, meaning, if_placed, kind or pa.float64(), unit, beside="plan_field", main=main)


PLAN_COLUMNS = OutputColumns[Signals]("plan_flags", [
    OutputColumn("plan_rank", "Priority, from 1", lambda rows: rows.ranks, pa.int64(), main="Rank"),
    OutputColumn("p_detect", "Chance of detection", lambda rows: rows.if_observable(rows.chance),
                 main=r"$P_{\rm det}$"),
    OutputColumn("time_hours", "Clock time, with OFF scans and overheads; in a field, this row's share",
                 lambda rows: rows.hours, pa.float64(), "h", beside="plan_on_source_min"),
    OutputColumn("plan_on_source_min", "Time on source, or on its field", lambda rows: rows.on_source_minutes,
                 pa.float64(), "min", main="On source"),
    OutputColumn("plan_ra_hms", "Right ascension (J2000)",
                 lambda rows: None if rows.ranks is None else ra_text(rows.known.galaxies.ra), pa.string(),
                 main="R.A."),
    OutputColumn("plan_dec_dms", "Declination (J2000)",
                 lambda rows: None if rows.ranks is None else dec_text(rows.known.galaxies.dec), pa.string(),
                 main="Decl."),
    OutputColumn("plan_freq_mhz", "Frequency of the line (heliocentric)", lambda rows: rows.line_mhz, unit="MHz",
                 main=r"$\nu$"),
    _of_field("plan_field", "The field that gives it the most sensitivity, from 1",
              lambda at: at.of_field(np.arange(len(at.fields)) + 1), kind=pa.int64(), main="Field"),
    _of_field("field_ra", "Right ascension of that field (J2000)", lambda at: at.of_field(at.fields.ra), "deg"),
    _of_field("field_dec", "Declination of that field (J2000)", lambda at: at.of_field(at.fields.dec), "deg"),
    _of_field("plan_beam_gain", "Gain of the primary beam in that field, as a share of that on axis",
              lambda at: np.sqrt(at.response).round(4)),
    OutputColumn("plan_rms_mjy", "Noise reached, in 10 km/s channels", Signals.rms_mjy, unit="mJy", main="rms"),
    OutputColumn("p_detect_if_observed", "Chance of detection at this depth, whatever the position and frequency",
                 lambda rows: rows.chance if rows.ranks is None else None),
    OutputColumn("plan_log_mhi_reach", "log10(M_HI/Msun) that has an even chance of detection",
                 lambda rows: rows.threshold[0]),
    *(OutputColumn(f"p_detect_{minutes}min", f"Chance of detection in {minutes} min on source",
                   partial(Signals.chance_in, minutes=minutes))
      for minutes in LADDER_MINUTES),
    *_quantiles("flux_{}_jy_kms", "the line flux (optical velocities)", lambda rows: rows.flux_jy_kms, "Jy km/s"),
    *_quantiles("w50_{}_kms", "the rest-frame line width W50", lambda rows: rows.w50_kms, "km/s"),
    *_quantiles("plan_log_gs_{}", "log10(M_HI/M*), given any HI data", lambda rows: rows.log_gas_fraction),
    OutputColumn("plan_size_beams", "Area of the HI disc, as the beam blurs it, in beams",
                 lambda rows: rows.size_beams),
    OutputColumn("plan_neighbour_arcmin", "Angle to another row within one beam width and 300 km/s",
                 lambda rows: rows.neighbour_arcmin, unit="arcmin"),
    OutputColumn("plan_flags", "What bars or complicates the observation; empty when all is well",
                 lambda rows: PlanFlag.as_words(rows.flags), pa.string()),
    *model_columns(pa.string(), attrgetter("known")),
])  # fmt: skip
