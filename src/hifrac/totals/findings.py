"""A census in words: its summary, and what limits its meaning."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hifrac.cosmology import CRITICAL_DENSITY_MSUN_MPC3
from hifrac.tables.display import format_with_interval
from hifrac.totals.groups import PLANE
from hifrac.totals.mass_function import MassFunction
from hifrac.totals.outputs import GROUPS, MASS_FUNCTION, described_table, rows_of
from hifrac.totals.sums import Basis
from hifrac.totals.vmax import Volumes

LACKS_LIMITS = (
    "The table has measurements but no limits, so its other rows are taken as never observed. If they were searched "
    "and not detected, the results are too high: give log_mhi_limit (hifrac match does), or use --ignore-hi."
)
UNEVEN = 0.05  # in the mean V/Vmax
NUMBER_FORMATS = {
    "log_mhi_total": ".3f",
    "mean_gas_fraction": "#.3g",
    "mean_log_gs": ".3f",
    "gas_rich_share": ".1%",
    "log_mhi_density": ".3f",
}


def formatted(row: Mapping[str, Any], name: str) -> str:
    return format_with_interval(row, name, NUMBER_FORMATS[name])


@dataclass(frozen=True)
class Findings:
    groups: dict[str, np.ndarray] = field(repr=False)
    mass_function: MassFunction | None
    per_mpc3: bool  # whether the weights are densities
    gas_rich: float
    n_draws: int
    n_below_limits: int
    volumes: Volumes | None = field(default=None, repr=False)

    def rows(self) -> list[dict[str, Any]]:
        return rows_of(self.groups)

    def main_table(self) -> pa.Table:
        """The whole sample, and the groups that the user asked for."""
        grouping = self.groups["grouping"]
        asked = (grouping > 1) & (self.groups["by"] != PLANE)
        return described_table(self.groups, GROUPS).take([0, *np.flatnonzero(asked)])

    def printed_tables(self) -> list[pa.Table]:
        """Any groups that the user asked for, and the bins of the mass function that hold a galaxy."""
        tables = [groups] if len(groups := self.main_table()) > 1 else []
        if (found := self.mass_function) is not None:
            tables.append(described_table(found.bins, MASS_FUNCTION).filter(found.bins["phi"] > 0))
        return tables

    @property
    def overall(self) -> dict[str, Any]:
        return self.rows()[0]

    @property
    def schechter(self) -> dict[str, float] | None:
        found = self.mass_function and self.mass_function.schechter
        return rows_of(found)[0] if found else None

    @property
    def titles(self) -> dict[str, str]:
        titles = {
            "log_mhi_total": "Total HI, log(M/Msun)",
            "mean_gas_fraction": "Mean M_HI/M*",
            "mean_log_gs": "Mean log(M_HI/M*)",
            "gas_rich_share": f"Share with M_HI/M* > {self.gas_rich:g}",
            "log_mhi_density": "HI density, log(Msun/Mpc3)" if self.per_mpc3 else "Weighted total, log(M/Msun)",
        }
        return {name: title for name, title in titles.items() if name in self.groups}

    def summary(self) -> list[str]:
        row, everything = self.rows()[:2]
        counts = {basis: row[f"n_{str(basis.name).lower()}"] for basis in Basis}
        measured, limited, predicted, outside, unpredicted, unweighted, repeated = counts.values()
        lines = [
            f"Counted {measured + limited + predicted:,} of {row['n']:,} rows: {measured:,} measured, "
            f"{limited:,} limited, {predicted:,} predicted. Ranges are 68% intervals.",
            *(f"{title}: {formatted(row, name)}" for name, title in self.titles.items()),
        ]
        if self.per_mpc3 and not math.isnan(row["log_mhi_density"]):
            log_densities = np.array([row["log_mhi_density" + end] for end in ("", "_p16", "_p84")])
            lines.append("Omega_HI: {:.2e} ({:.2e} to {:.2e})".format(*10**log_densities / CRITICAL_DENSITY_MSUN_MPC3))
        lines += self._about_mass_function()
        if outside:
            total = formatted(everything, "log_mhi_total")
            lines.append(f"Apart: {outside:,} outside the model's domain; with them the total would be {total}")
        lines += [
            f"Apart: {count:,} {reason}"
            for count, reason in (
                (unpredicted, "with no prediction"),
                (unweighted, "with no usable weight"),
                (repeated, "that repeat a galaxy"),
            )
            if count
        ]
        return lines

    def _about_mass_function(self) -> Iterator[str]:
        if (volumes := self.volumes) is not None:
            low, high = volumes.redshift_range
            yield (
                f"1/Vmax from z = {low:.4g} to {high:.4g}, in {volumes.whole_mpc3:,.0f} Mpc3; "
                f"mean V/Vmax: {volumes.mean_v_over_vmax:.2f}"
            )
        if self.mass_function is None:
            return
        if (fit := self.schechter) is None:
            yield f"No Schechter fit: {self.mass_function.why_no_fit}"
            return
        names = {"log_m_star": "log M*", "alpha": "alpha", "log_phi_star": "log phi*"}
        parts = ", ".join(f"{title} = {format_with_interval(fit, name, '.2f')}" for name, title in names.items())
        yield f"Schechter fit to log M_HI from {fit['log_mhi_low']:g} to {fit['log_mhi_high']:g}: {parts}"

    def cautions(self) -> list[str]:
        row, cautions = self.overall, []
        if row["n_measured"] and row["n_predicted"] and not row["n_limited"]:
            cautions.append(LACKS_LIMITS)
        if self.mass_function is not None and not self.per_mpc3:
            cautions.append(
                "The weights count as relative, so nothing is per unit volume. If they are 1/Vmax, add --per-mpc3; "
                "if the catalogue fills a known volume, give --volume."
            )
        if (volumes := self.volumes) is not None:
            if volumes.n_fainter:
                cautions.append(
                    f"{volumes.n_fainter:,} rows are fainter than --magnitude-limit, and so have no weight."
                )
            if volumes.bright_mag_r:
                cautions.append(
                    f"The sample is taken to lack galaxies brighter than r = {volumes.bright_mag_r:.2f}, and Vmax "
                    "allows for that. --bright-limit sets this, and 0 is none."
                )
            if abs(volumes.mean_v_over_vmax - 0.5) > max(UNEVEN, 3 / math.sqrt(12 * volumes.n_inside)):
                cautions.append(
                    f"The mean V/Vmax is {volumes.mean_v_over_vmax:.2f}, and is 0.5 for a complete and even sample. A "
                    "low one may mean that the catalogue stops short of --magnitude-limit, and its densities are too "
                    "low; large-scale structure moves it either way."
                )
        if self.n_below_limits:
            cautions.append(
                f"{self.n_below_limits:,} unmeasured galaxies probably hold less HI than any training "
                "survey could see. They add little to the total, but the mean of log(M_HI/M*) and the faint "
                "end of the mass function rest on the model's prior for them."
            )
        return cautions
