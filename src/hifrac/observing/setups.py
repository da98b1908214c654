"""From the options of `plan` to an instrument and a depth, refusing any that contradict each other."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hifrac.errors import HifracError
from hifrac.observing.blind_surveys import Exposure, FixedDepth, load_survey
from hifrac.observing.detection import TARGETED_SNR
from hifrac.observing.presets import BLIND_SURVEYS, TELESCOPES
from hifrac.observing.targets import Ranking
from hifrac.observing.telescopes import MAX_MINUTES, Telescope, load_telescope
from hifrac.sky.places import parse_places

MAX_HOURS = 100_000
MOST_FIXED_FIELDS = 10_000


def choose_instrument(
    telescope: str | os.PathLike | Telescope | None,
    survey: str | os.PathLike | None,
    minutes: float | None,
    rms_mjy: float | None,
    snr: float | None,
    times: Mapping[str, float | None],
) -> tuple[Telescope | None, FixedDepth | None]:
    """The telescope, and the depth where that is fixed. At least one is given; `times` changes the former."""
    for option, value in {"--minutes": minutes, "--rms": rms_mjy, "--snr": snr}.items():
        if value is not None and not 1e-6 < value < 1e6:
            raise HifracError(f"{option} takes a positive number under a million; got {value:g}.")
    if minutes is not None and rms_mjy is not None:
        raise HifracError("--minutes and --rms both fix the depth. Give one.")
    if survey is not None:
        if any(value is not None for value in (telescope, minutes, rms_mjy, snr, *times.values())):
            raise HifracError("--survey has its own depth: leave out --telescope, --rms, --snr and any times.")
        return None, load_survey(survey)
    snr = TARGETED_SNR if snr is None else snr
    if telescope is None:
        if rms_mjy is None or any(value is not None for value in times.values()):
            raise HifracError(
                f"Give --telescope ({', '.join(TELESCOPES)} or a file), "
                f"--survey ({', '.join(BLIND_SURVEYS)}), or --rms alone."
            )
        return None, FixedDepth(name=f"{rms_mjy:g} mJy", rms_mjy=rms_mjy, snr=snr)
    scope = load_telescope(telescope, **times, max_field_minutes=times["max_minutes"])
    if minutes is None and rms_mjy is None:
        return scope, None
    if times["min_minutes"] is not None or times["max_minutes"] is not None:
        raise HifracError("--minutes and --rms fix the time, so leave out --min-minutes and --max-minutes.")
    minutes = scope.minutes_for(rms_mjy) if rms_mjy is not None else minutes
    if minutes is None or not 1 / 60 <= minutes <= MAX_MINUTES:
        raise HifracError(
            f"That is {minutes:.3g} minutes on source with {scope.name}; give from a second to "
            f"{MAX_MINUTES / 60:,.0f} hours. --rms is in mJy."
        )
    depth = Exposure(
        name=scope.name,
        rms_mjy=float(scope.rms_mjy(minutes)),
        snr=snr,
        telescope=scope,
        minutes=minutes,
        same_noise=rms_mjy is not None,
    )
    return load_telescope(scope, min_minutes=minutes, max_minutes=minutes, max_field_minutes=minutes), depth


def check_budget(
    hours: float | None,
    detections: float | None,
    telescope: Telescope | None,
    depth: FixedDepth | None,
    ranking: Ranking,
) -> None:
    if hours is None and detections is None:
        if depth is None:
            raise HifracError(
                "Give --hours or --detections to choose targets, or --minutes or --rms to forecast every row."
            )
        if ranking != Ranking():
            raise HifracError(
                "--rank, --quantile and --max-width choose targets, so they need --hours or --detections."
            )
    elif hours is not None and detections is not None:
        raise HifracError("--hours gives the detections, and --detections the hours. Give one.")
    elif telescope is None:
        option = "--detections" if hours is None else "--hours"
        raise HifracError(f"{option} needs a --telescope. A survey or a bare --rms is forecast for every row.")
    elif hours is not None and not 0 < hours <= MAX_HOURS:
        raise HifracError(f"--hours must be above zero and at most {MAX_HOURS:,}; got {hours:g}.")
    elif detections is not None and not 0 < detections < np.inf:
        raise HifracError(f"--detections must be above zero; got {detections:g}.")


def fixed_centres(given: Sequence[Any] | None, telescope: Telescope | None, ranking: Ranking) -> np.ndarray | None:
    """RA and Dec in degrees, shaped (fields, 2), from one pair or several. Either may be sexagesimal text."""
    if given is None:
        return None
    if telescope is None or telescope.primary_beam_arcmin is None:
        raise HifracError("--field needs a --telescope that is an array, with a primary_beam_arcmin, such as meerkat.")
    if ranking.name != "yield":
        raise HifracError("--rank chooses where to point, and --field fixes that. Give one.")
    centres = np.array(parse_places(given, "--field"))
    if len(centres) > MOST_FIXED_FIELDS:
        raise HifracError(f"--field takes up to {MOST_FIXED_FIELDS:,} fields.")
    low, high = telescope.dec_range_deg
    is_first = np.isin(np.arange(len(centres)), np.unique(centres, True, axis=0)[1])
    faults = {
        f"is out of the reach of {telescope.name}, {low:+g}° to {high:+g}°": ~telescope.covers(*centres.T),
        "is given twice. Give it once, with more time": ~is_first,
    }
    for fault, rows in faults.items():
        if rows.any():
            ra, dec = centres[rows.argmax()]
            raise HifracError(f"--field {ra:g} {dec:g} {fault}.")
    return centres
