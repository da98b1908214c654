"""Forecast a stack of 21 cm spectra."""

import os
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from functools import cached_property
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.errors import HifracError
from hifrac.models.model import Model, load
from hifrac.models.predictor import provenance_of
from hifrac.observing.access import PlanFlag, count_skipped, describe_skipped
from hifrac.observing.blind_surveys import FixedDepth
from hifrac.observing.detection import TARGETED_SNR
from hifrac.observing.setups import fixed_centres
from hifrac.observing.stacks.depths import Depths, mosaic_depths, pointed_depths, stack_instrument, survey_depths
from hifrac.observing.stacks.findings import StackFindings, stack_statistics
from hifrac.observing.stacks.galaxies import LARGEST_ERROR_KMS, USUAL_ERROR_KMS, StackGalaxies, describe_galaxies
from hifrac.observing.stacks.sums import WEIGHTINGS, StackDesign, Stacker
from hifrac.observing.targets import Ranking
from hifrac.observing.telescopes import Telescope
from hifrac.progress import notes
from hifrac.sky.places import Place
from hifrac.tables.memory import Catalog
from hifrac.tables.writing import write_table
from hifrac.totals.groups import DERIVED, By, bins_by_name, describe_groups, groupings_of, whole_sample
from hifrac.totals.joint import JointDraws, check_draws, usual_draws
from hifrac.totals.knowledge import load_with_model
from hifrac.workflows.result import Destination, GroupedResult

WINDOW_RANGE_KMS = (10, 10_000)


@dataclass(frozen=True)
class Stack(GroupedResult):
    """What `stack` found. Printing it gives the summary.

    Attributes
    ----------
    findings : StackFindings
        The groups as arrays, with the summary, its cautions, and the rows that were set aside in ``skipped``.
    rows : ndarray
        The rows of the catalogue that were stacked.

    Examples
    --------
    >>> result = hifrac.stack("examples/skyserver_simulated.csv", rms=2)
    >>> result.overall["n"] == len(result.rows)
    True
    """

    findings: StackFindings
    rows: np.ndarray = attribute(repr=False)

    @property
    def overall(self) -> dict[str, Any]:
        """The whole sample's row of `groups`."""
        return self.findings.overall

    @cached_property
    def groups(self) -> Any:
        """A row for each group, the whole sample first, as the kind of table given (astropy for a path)."""
        return self._in_callers_kind(self.findings.table())

    def _summary_lines(self) -> list[str]:
        return self.findings.summary()

    def _main_table(self) -> pa.Table:
        return self.findings.table()

    def _write_report(self, folder: Path, table_format: str) -> None:
        from hifrac.report.stack_page import write_stack_page

        for name in {"stack.csv", f"stack.{table_format}"}:
            write_table(folder / name, self.findings.table(), self._provenance)
        write_stack_page(folder, self.findings, self._provenance)


@takes_reading_options
def stack(
    catalog: Catalog,
    output: str | os.PathLike | None = None,
    *,
    survey: str | os.PathLike | None = None,
    telescope: str | os.PathLike | Telescope | None = None,
    hours: float | None = None,
    field: Place | None = None,
    rms: float | None = None,
    by: By = (),
    snr: float = TARGETED_SNR,
    window: float | None = None,
    redshift_error: float = USUAL_ERROR_KMS,
    weighting: str = "noise",
    draws: int | None = None,
    table_format: str = "csv",
    ignore_hi: bool = False,
    seed: int = 0,
    model: str | os.PathLike | Model = "population",
    **options: Unpack[ReadingOptions],
) -> Stack:
    """Forecast the mean HI mass and the S/N of stacked 21 cm spectra, overall and in groups.

    Parameters
    ----------
    catalog : path, or astropy, pandas or Arrow table
        The galaxies, with redshifts.
    output : path, optional
        A folder for the report and its table, or a ``.tex`` file for the table alone.
    survey : str or path, optional
        A blind survey, such as "wallaby", or a YAML file.
    telescope : str or path, optional
        A preset, such as "gbt", or a YAML file.
    hours : float, optional
        The telescope's clock time, overheads included.
    field : (RA, Dec) or SkyCoord, optional
        An array's one pointing, in place of fields that cover the catalogue.
    rms : float, optional
        One noise for every spectrum, in mJy for channels of 10 km/s.
    by : str, sequence of str, or mapping
        Columns to divide by. Give a number of bins or their edges as a mapping's values, or as "NAME=8,9,10".
    snr : float
        The S/N for which the galaxies, noise and hours needed are given.
    window : float, optional
        The full width summed over, in rest-frame km/s. By default each group's holds about 95% of its line.
    redshift_error : float
        The 1σ error in rest-frame km/s of a redshift that states none.
    weighting : {"noise", "distance", "equal"}
        Weigh each spectrum by 1/rms² ("noise"), by 1/(rms D²)² ("distance"), or alike ("equal").
    draws : int, optional
        The number of joint draws: by default 2,000, falling to 200 for a million rows.
    table_format : str
        Write the table in this format as well as CSV: fits, parquet, ecsv, vot, tsv or tex.
    ignore_hi : bool
        Leave out the table's HI measurements and limits.
    seed : int
        Of the draws.
    model : str, path or Model
        "population", "alfalfa-detected" or a model file.
    {reading options}

    Returns
    -------
    Stack

    Examples
    --------
    >>> whole = hifrac.stack("examples/skyserver_simulated.csv", survey="alfalfa").overall
    >>> whole["snr_p16"] < whole["snr"] < whole["snr_p84"]
    True
    """
    instrument = stack_instrument(survey, telescope, hours, rms)
    centres = fixed_centres(field, instrument if isinstance(instrument, Telescope) else None, Ranking())
    _check_options(snr, window, redshift_error, weighting)
    check_draws(draws, seed)
    file_names = ["stack.csv", f"stack.{table_format}"]
    destination = Destination.checked(output, table_format, file_names, inputs=[catalog, survey, telescope])
    need = ("distance", "position") if instrument.needs_positions else ("distance",)
    loaded, sample = load_with_model(catalog, load(model), options, ignore_hi, need)
    wanted = bins_by_name(loaded, by)
    if rms is None:
        notes.info("%s. Source: %s. Confidence: %s.", instrument.name, instrument.source, instrument.confidence)

    galaxies = describe_galaxies(sample, instrument, redshift_error)
    rows, depths, skipped = _observe(galaxies, instrument, hours, centres, seed)
    groupings = [
        whole_sample(len(rows)),
        *groupings_of(loaded, wanted, {name: getattr(galaxies, name)[rows] for name in wanted.keys() & DERIVED}, rows),
    ]
    joint = JointDraws(draws or usual_draws(len(rows)), sample.n_members, seed)
    sums = Stacker(StackDesign(galaxies, rows, depths, instrument, groupings, weighting, window), joint).sums(sample)
    groups = describe_groups(groupings) | stack_statistics(sums, depths, snr)
    n_measured, n_limited = (
        int(f.within(galaxies.flags[rows]).sum()) for f in (PlanFlag.DETECTED, PlanFlag.UNDETECTED)
    )
    findings = StackFindings(
        {name: values[sums.n > 0] for name, values in groups.items()},
        instrument.name,
        depths.summary,
        snr,
        weighting,
        joint.n_draws,
        skipped,
        int(galaxies.on_prior[rows].sum()),
        instrument.beam_arcmin is not None,
        lacks_limits=0 < n_measured < len(rows) and not n_limited,
    )
    for caution in findings.cautions():
        notes.info(caution)

    about = {"hifrac_instrument": instrument.model_dump_json(), "hifrac_stack": "; ".join(findings.summary())}
    provenance = provenance_of(sample.model, loaded.reading) | about
    result = Stack(findings, rows, _catalog=catalog, _provenance=provenance)
    with destination.staging_folder("stack") as folder:
        result._write(destination, folder)
    return result


def _check_options(snr: float, window: float | None, redshift_error: float, weighting: str) -> None:
    if not 0 < snr < 1e6:
        raise HifracError(f"--snr takes a positive number under a million; got {snr:g}.")
    if window is not None and not WINDOW_RANGE_KMS[0] <= window <= WINDOW_RANGE_KMS[1]:
        raise HifracError("--window is a full width, of {} to {:,} km/s; got {:g}.".format(*WINDOW_RANGE_KMS, window))
    if not (redshift_error == 0 or 1 <= redshift_error <= LARGEST_ERROR_KMS):
        raise HifracError(f"--redshift-error is in km/s: 0, or 1 to {LARGEST_ERROR_KMS:,g}; got {redshift_error:g}.")
    if weighting not in WEIGHTINGS:
        raise HifracError(f"--weighting takes {', '.join(WEIGHTINGS)}; got {weighting!r}.")


def _observe(
    galaxies: StackGalaxies,
    instrument: FixedDepth | Telescope,
    hours: float | None,
    centres: np.ndarray | None,
    seed: int,
) -> tuple[np.ndarray, Depths, dict[str, int]]:
    """The rows that are stacked, their noise, and how many of the others are set aside for each reason."""
    flags = galaxies.flags & ~np.uint32(PlanFlag.DETECTED)  # A stack takes detections too.
    skipped, rows = count_skipped(flags), np.flatnonzero(~PlanFlag.barred(flags))

    def keeping(kept: np.ndarray, reason: str) -> np.ndarray:
        if not kept.all():
            skipped[reason] = int((~kept).sum())
        if not kept.any():
            raise HifracError(
                f"None of these galaxies can be stacked for {instrument.name}: {describe_skipped(skipped)}."
            )
        return rows[kept]

    rows = keeping(
        galaxies.error_kms[rows] <= LARGEST_ERROR_KMS, f"with a redshift error over {LARGEST_ERROR_KMS:,g} km/s"
    )
    ra, dec = galaxies.ra[rows], galaxies.dec[rows]
    if not isinstance(instrument, Telescope):
        depths = survey_depths(instrument, ra, dec)
    elif instrument.primary_beam_arcmin:
        depths = mosaic_depths(instrument, hours or 0, centres, ra, dec, LIGHT_SPEED_KMS * galaxies.redshift[rows])
    else:
        depths = pointed_depths(instrument, hours or 0, dec, np.random.default_rng([seed, 3]))
    observed = np.isfinite(depths.rms_mjy)
    return keeping(observed, depths.left_out), replace(depths, rms_mjy=depths.rms_mjy[observed]), skipped
