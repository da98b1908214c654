"""The tables that `census` writes, and the parts of them that `stack` shares."""

from collections.abc import Mapping
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from hifrac.models.outputs import model_columns
from hifrac.tables.arrow import described_field
from hifrac.tables.new_columns import CENTRAL_QUANTILES, QUANTILES, OutputColumn, OutputColumns, as_labels
from hifrac.totals.knowledge import HIPosterior
from hifrac.totals.sums import Basis

# A total's median has no suffix.
SUFFIX_LEVELS = {"": 0.5} | {f"_{name}": QUANTILES[name] for name in ("p16", "p84", "p025", "p975")}


class BestEstimates(NamedTuple):
    known: HIPosterior
    low: np.ndarray
    median: np.ndarray
    high: np.ndarray
    vmax_mpc3: np.ndarray | None

    def source(self) -> pa.Array:
        cases = self.known.repeats, self.known.measured, self.known.limited, self.known.known
        return as_labels(np.select(cases, (1, 2, 3, 4)), ("", "duplicate", "measured", "limited", "predicted"))


CENSUS_COLUMNS = OutputColumns[BestEstimates]("log_mhi_source", [
    OutputColumn("log_mhi_best", "log10(M_HI/Msun): the measurement, or else the predicted median, below any limit",
                 lambda rows: np.where(rows.known.measured, rows.known.galaxies.log_mhi, rows.median), pa.float64(),
                 main=r"$\log(M_{\rm HI}/M_\odot)$"),
    OutputColumn("log_mhi_best_p16", "16% quantile of the same", lambda rows: rows.low, pa.float64()),
    OutputColumn("log_mhi_best_p84", "84% quantile of the same", lambda rows: rows.high, pa.float64()),
    OutputColumn("log_mhi_source", "measured, limited or predicted; duplicate in a repeated row; or else empty",
                 BestEstimates.source, pa.string(), main="Basis"),
    OutputColumn("hifrac_vmax_mpc3", "Comoving volume in Mpc3 within which the galaxy would be in the sample",
                 lambda rows: rows.vmax_mpc3),
    *model_columns(pa.string(), attrgetter("known")),
])  # fmt: skip


def galaxy_columns(known: HIPosterior, rows: np.ndarray, vmax_mpc3: np.ndarray | None) -> pa.Table:
    """For a chunk. `vmax_mpc3` is for the whole sample."""
    low, median, high = known.quantiles([*CENTRAL_QUANTILES.values()])
    return CENSUS_COLUMNS.table(BestEstimates(known, low, median, high, None if vmax_mpc3 is None else vmax_mpc3[rows]))


class Described(NamedTuple):
    """A column of a table of groups. `main` is as in `OutputColumn`."""

    description: str
    main: str = ""
    unit: str = ""


def with_quantiles(**quantities: Described) -> dict[str, Described]:
    return {
        name + suffix: (
            Described(f"{text}: {100 * level:g}% quantile over draws", "", unit)
            if suffix
            else Described(f"{text}: median over draws", main, unit)
        )
        for name, (text, main, unit) in quantities.items()
        for suffix, level in SUFFIX_LEVELS.items()
    }


def quantile_columns(name: str, draws: np.ndarray) -> dict[str, np.ndarray]:
    """Of values shaped (groups, draws)."""
    found = np.quantile(draws, list(SUFFIX_LEVELS.values()), axis=1, method="hazen")
    return {name + suffix: values for suffix, values in zip(SUFFIX_LEVELS, found, strict=True)}


GROUP_NAMES = {
    "by": Described("What the galaxies are divided by", "By"),
    "bin": Described("The group", "Group"),
    "low": Described("Lower edge of the bin"),
    "high": Described("Upper edge of the bin"),
}
GROUPS = {
    **GROUP_NAMES,
    "low": Described("Lower edge of the bin; on the colour-mass plane, in log10(M*/Msun)"),
    "colour_low": Described("Lower edge in g-r"),
    "colour_high": Described("Upper edge in g-r"),
    "n": Described("Rows of the catalogue in the group", "$N$"),
    **{f"n_{str(basis.name).lower()}": Described(f"Of those, {str(basis.name).lower()}") for basis in Basis},
    **with_quantiles(
        log_mhi_total=Described("log10 of the summed HI mass in Msun, unweighted", r"$\log\sum M_{\rm HI}$"),
        mean_gas_fraction=Described("Mean of M_HI/M*", r"$\langle M_{\rm HI}/M_\star\rangle$"),
        mean_log_gs=Described("Mean of log10(M_HI/M*)", r"$\langle\log(M_{\rm HI}/M_\star)\rangle$"),
        gas_rich_share=Described("Share of galaxies that are gas-rich", r"$f_{\rm rich}$"),
        log_mhi_density=Described("log10 of the weighted sum of HI mass; Msun/Mpc3 with a volume or 1/Vmax",
                                  r"$\log\rho_{\rm HI}$"),
    ),
}  # fmt: skip
MASS_FUNCTION = {
    "log_mhi_low": Described("Lower edge in log10(M_HI/Msun)", r"$\log M_{\rm HI}$ from"),
    "log_mhi_high": Described("Upper edge", "to"),
    "n": Described("Mean number of galaxies in the bin", "$N$"),
    **with_quantiles(phi=Described("Summed weight per dex; per Mpc3 with a volume or 1/Vmax weights", r"$\phi$")),
    "phi_poisson_err": Described("Error from counting galaxies, which the quantiles leave out", r"$\sigma_N$"),
    "completeness": Described("Estimated share of the bin's galaxies that the magnitude limits let in", "$C$"),
    "prior_share": Described("Share of phi that is unmeasured, and below what any training survey could see"),
    "status": Described("complete; or else prior, incomplete or sparse, and left out of the fit", "Status"),
    "phi_schechter": Described("The fitted Schechter function's mean over the bin"),
    "phi_alfalfa": Described("The same for ALFALFA's (Jones et al. 2018)"),
}
SCHECHTER = {
    "log_mhi_low": Described("Lowest log10(M_HI/Msun) fitted", r"$\log M_{\rm HI}$ from"),
    "log_mhi_high": Described("Highest", "to"),
    **with_quantiles(
        log_m_star=Described("log10 of the HI mass at the knee, in Msun", r"$\log M_*$"),
        alpha=Described("Slope at low masses", r"$\alpha$"),
        log_phi_star=Described("log10 of the normalisation, in the unit of the weights", r"$\log\phi_*$"),
    ),
}


def described_table(columns: dict[str, np.ndarray], descriptions: Mapping[str, Described]) -> pa.Table:
    """The columns that are described, in that order, with NaN as null."""
    about = {name: one for name, one in descriptions.items() if name in columns}
    arrays = {name: pa.array(columns[name], from_pandas=True) for name in about}
    fields = (
        described_field(name, arrays[name].type, one.description, one.unit, one.main) for name, one in about.items()
    )
    return pa.table(arrays, pa.schema(fields))


def rows_of(columns: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    lists = (values.tolist() for values in columns.values())
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*lists, strict=True)]
