"""A stack's table, and the same in words."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import special

from hifrac.catalogues.reading import Columns
from hifrac.observing.access import describe_skipped
from hifrac.observing.stacks.depths import Depths
from hifrac.observing.stacks.sums import StackSums
from hifrac.tables.display import format_with_interval
from hifrac.totals.findings import LACKS_LIMITS
from hifrac.totals.outputs import GROUP_NAMES, Described, described_table, quantile_columns, rows_of, with_quantiles

NOTABLE_SHARE = 0.1

STACK = {
    **GROUP_NAMES,
    "n": Described("Galaxies stacked", "$N$"),
    **with_quantiles(
        log_mhi_mean=Described("log10 of their linear mean HI mass in Msun", r"$\log\langle M_{\rm HI}\rangle$"),
        snr=Described("S/N of the stack within the window, before thermal noise moves it", "S/N"),
        log_mhi_stacked=Described("log10 of the mass that it will show: weighted, in the window, with neighbours"),
    ),
    "log_mhi_noise": Described("log10 of the 1-sigma noise on that mass"),
    "window_kms": Described("Full width of the window, in the rest frame", "Window", "km/s"),
    "confused_share": Described("Share of the signal that is from neighbours in the beam", "Confused"),
    "p_detect": Described("Chance that the measured S/N reaches the one chosen", r"$P_{\rm det}$"),
    **with_quantiles(
        n_needed=Described("Galaxies like these that reach the chosen S/N at this depth", r"$N_{\rm needed}$"),
        rms_needed_mjy=Described("Noise in 10 km/s channels at which these galaxies reach it"),
        hours_needed=Described("Clock time of the whole programme in which this group reaches it", "Hours needed"),
    ),
}  # fmt: skip


def stack_statistics(sums: StackSums, depths: Depths, snr: float) -> Columns:
    with np.errstate(divide="ignore", invalid="ignore"):  # An empty group.
        signal = sums.own + sums.strayed
        found = signal / sums.noise[:, None]
        by_draw = {
            "log_mhi_mean": np.log10(sums.mean),
            "snr": found,
            "log_mhi_stacked": np.log10(signal),
            "n_needed": sums.n[:, None] * (snr / found) ** 2,
            "rms_needed_mjy": depths.best_rms_mjy * found / snr,
            "hours_needed": depths.hours_for(found / snr),
        }
        columns = {
            "n": sums.n,
            "log_mhi_noise": np.log10(sums.noise),
            "window_kms": sums.window_kms.astype(float),
            "confused_share": np.median(sums.strayed / signal, axis=1).round(3),
            "p_detect": special.ndtr(found - snr).mean(axis=1).round(3),
        }
        for name, draws in by_draw.items():
            columns |= {} if draws is None else quantile_columns(name, draws)
    return {name: np.ceil(values) if name.startswith("n_needed") else values for name, values in columns.items()}


@dataclass(frozen=True)
class StackFindings:
    groups: Columns = field(repr=False)
    instrument: str
    depth: str
    snr: float  # the one that was chosen
    weighting: str
    n_draws: int
    skipped: dict[str, int]
    n_on_prior: int  # stacked galaxies whose HI rests on the prior for evolution
    has_beam: bool
    lacks_limits: bool

    def table(self) -> pa.Table:
        return described_table(self.groups, STACK)

    @property
    def overall(self) -> dict[str, Any]:
        return rows_of(self.groups)[0]

    def summary(self) -> list[str]:
        row = self.overall
        needs = [f"{format_with_interval(row, 'n_needed', ',.0f')} such galaxies"]
        if "hours_needed" in row:
            is_least = row["hours_needed_p025"] == row["hours_needed_p975"]
            least = f"under the {row['hours_needed']:,.1f} hours that the shortest pointings take"
            needs.append(least if is_least else f"{format_with_interval(row, 'hours_needed', ',.1f')} hours")
        else:
            needs.append(f"{format_with_interval(row, 'rms_needed_mjy', '.3g')} mJy")
        lines = [
            f"Stacked {row['n']:,} galaxies for {self.instrument}: {self.depth}. Ranges are 68% intervals.",
            f"Mean HI, log(M/Msun): {format_with_interval(row, 'log_mhi_mean', '.3f')}",
            f"S/N in {row['window_kms']:,g} km/s: {format_with_interval(row, 'snr', ',.1f')}",
            f"For S/N {self.snr:g}: {', or '.join(needs)}",
        ]
        if self.has_beam:
            lines.append(f"From neighbours in the beam: {row['confused_share']:.0%} of the signal")
        return [*lines, f"Set aside: {describe_skipped(self.skipped)}"] if self.skipped else lines

    def cautions(self) -> list[str]:
        row, cautions = self.overall, [LACKS_LIMITS] if self.lacks_limits else []
        if (most := np.nanmax(self.groups["confused_share"])) > NOTABLE_SHARE:
            cautions.append(
                f"Up to {most:.0%} of a group's signal, and so of its S/N, is its neighbours' HI. Galaxies that the "
                "catalogue lacks will add more."
            )
        if abs(bias := row["log_mhi_stacked"] - row["log_mhi_mean"]) > math.log10(1 + 2 * NOTABLE_SHARE):
            cautions.append(
                f"The stack will differ from the galaxies' mean mass by {bias:+.2f} dex, through its weights, window "
                "and beam."
            )
        if self.n_on_prior:
            cautions.append(
                f"The HI of {self.n_on_prior:,} galaxies rests on a prior for how gas content changes with redshift, "
                "which the intervals include; see --evolution."
            )
        return cautions
