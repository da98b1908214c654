"""The mean deficiency of groups of galaxies, by each estimate, with limits counted."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from hifrac.errors import HifracError
from hifrac.surveys.own import selection_is_unknown
from hifrac.surveys.survey import Survey
from hifrac.tables.arrow import to_numpy
from hifrac.tables.display import shortened
from hifrac.tables.new_columns import MEDIAN_COLUMN
from hifrac.totals.groups import Grouping, describe_groups, whole_sample
from hifrac.totals.outputs import GROUP_NAMES, Described, described_table, rows_of
from hifrac.validation.censored import censored_mean
from hifrac.validation.leaks import only_detections_have

# Few surveys see a greater loss than nine tenths, so a mean with no cap would be a guess at the gas-poor tail.
DEFAULT_CAP_DEX = 1.0
# Galaxies that look gas-poor have shallower bounds too, so theirs are shared out among their own kind.
LOOKS_POOR_DEX = 0.5
ESTIMATES = {
    "deficiency": "hi_deficiency",
    "classical": "hi_deficiency_classical",
    "spirals": "hi_deficiency of the galaxies that have a classical one",
}
MEAN, LOWER_BOUND = "mean", "lower bound"


def _descriptions(cap_dex: float) -> dict[str, Described]:
    columns = dict(GROUP_NAMES)
    for (name, of), title in zip(ESTIMATES.items(), ("Deficiency", "Classical", ""), strict=True):
        columns |= {
            f"{name}_n": Described(f"Galaxies with a value or bound of {of}", title and "$N$"),
            f"{name}_n_detected": Described("Of those, detected", title and r"$N_{\rm det}$"),
            f"{name}_mean": Described(f"Kaplan-Meier mean of {of}, each capped at {cap_dex:g} dex", title),
            f"{name}_err": Described("Its standard error", title and "Error"),
            f"{name}_kind": Described(f"{MEAN}; or {LOWER_BOUND}, where the data are too shallow", title and "Kind"),
            f"{name}_median": Described("Kaplan-Meier median, with no cap; empty where limits hide it"),
            f"{name}_mean_detected": Described("The mean of detections alone, with the same cap; it is biased low"),
        }
    return columns


@dataclass(frozen=True)
class DeficiencyMeans:
    groups: dict[str, np.ndarray] = field(repr=False)  # the whole sample first
    cap_dex: float
    n_untyped: int  # taken as spirals for the classical estimate

    def rows(self) -> list[dict[str, Any]]:
        return rows_of(self.groups)

    def table(self) -> pa.Table:
        return described_table(self.groups, _descriptions(self.cap_dex))

    def in_words(self) -> pa.Table:
        """For a reader, with each lower bound marked where its number stands."""
        return pa.Table.from_pylist(
            [
                {
                    "by": shortened(row["by"]),
                    "bin": row["bin"],
                    "n": row["deficiency_n"],
                    "n_detected": row["deficiency_n_detected"],
                    "deficiency": _formatted(row, "deficiency"),
                    "n_spirals": row["classical_n"],
                    "spirals_ours": _formatted(row, "spirals"),
                    "spirals_classical": _formatted(row, "classical"),
                }
                for row in self.rows()
            ]
        )

    def summary(self) -> list[str]:
        row = self.rows()[0]
        if not row["deficiency_n"]:
            return []
        lines = [f"Mean HI deficiency, each galaxy's capped at {self.cap_dex:g} dex: {_formatted(row, 'deficiency')}"]
        if n_spirals := row["classical_n"]:
            untyped = f", counting {self.n_untyped:,} with no type" if self.n_untyped else ""
            lines.append(
                f"  of spirals ({n_spirals:,}{untyped}): {_formatted(row, 'spirals')}, and "
                f"{_formatted(row, 'classical')} by the classical refit"
            )
        if LOWER_BOUND in {kind for name in ESTIMATES for kind in self.groups[f"{name}_kind"]}:
            lines.append("  > marks a lower bound: too few detections, shallow limits, or no non-detections listed")
        return lines


def _formatted(row: Mapping[str, Any], name: str) -> str:
    if not row[f"{name}_n"]:
        return "–"
    mark, error = "> " if row[f"{name}_kind"] == LOWER_BOUND else "", row[f"{name}_err"]
    return f"{mark}{row[f'{name}_mean']:z.2f}" + (f" ± {error:.{2 if error >= 0.01 else 3}f}" if error > 0 else "")


def check_cap(cap_dex: float) -> None:
    if not 0 < cap_dex < math.inf:
        raise HifracError(f"--cap takes a positive deficiency in dex; got {cap_dex:g}.")


def mean_deficiencies(
    survey: Survey, new: pa.Table, rows: np.ndarray, groupings: Sequence[Grouping], cap_dex: float
) -> DeficiencyMeans:
    """Over `rows`, which `groupings` divide. `new` is from `compare_each_galaxy`."""
    ours, classical, expected, predicted = (
        to_numpy(new[name], np.nan)[rows].astype(float)
        for name in ("hi_deficiency", "hi_deficiency_classical", "hi_expected", MEDIAN_COLUMN)
    )
    estimates = dict(zip(ESTIMATES, (ours, classical, ours + 0 * classical), strict=True))
    is_bound, looks_poor = np.isnan(survey.galaxies.log_mhi[rows]), expected - predicted > LOOKS_POOR_DEX
    lists_no_misses = survey.detections_only or selection_is_unknown(survey)
    groupings = [whole_sample(len(rows)), *groupings]
    found, is_filled = [], []
    for grouping in groupings:
        sizes = np.bincount(grouping.index, minlength=len(grouping.labels))
        # A column from the HI catalogue, such as a line width, puts every non-detection in the last group.
        in_last = np.where(grouping.index == len(sizes) - 1, np.nan, 0)
        selected = lists_no_misses or only_detections_have(in_last, ~is_bound)
        is_filled += [*(sizes > 0)]
        for members in filter(len, np.split(np.argsort(grouping.index, kind="stable"), np.cumsum(sizes)[:-1])):
            cells: dict[str, Any] = {}
            for name, values in estimates.items():
                known = members[np.isfinite(values[members])]
                one = _one_group(values[known], is_bound[known], looks_poor[known], cap_dex, selected)
                cells |= {f"{name}_{key}": cell for key, cell in one.items()}
            found.append(cells)
    groups = {name: values[np.array(is_filled)] for name, values in describe_groups(groupings).items()}
    for name in found[0]:
        groups[name] = np.array([cells[name] for cells in found], object if name.endswith("_kind") else None)
    t_type = survey.galaxies.feature_matrices(["t_type"])[0][0, rows]
    return DeficiencyMeans(groups, cap_dex, int(np.sum(np.isnan(t_type) & np.isfinite(classical))))


def _one_group(
    values: np.ndarray, is_bound: np.ndarray, looks_poor: np.ndarray, cap_dex: float, selected: bool
) -> dict[str, Any]:
    """Galaxies `selected` by their HI lack the most deficient, and nothing tells how many those are."""
    found, detected = censored_mean(values, is_bound, cap_dex, looks_poor), values[~is_bound]
    return {
        "n": len(values),
        "n_detected": len(detected),
        "mean": found.mean,
        "err": found.error,
        "kind": "" if not len(values) else LOWER_BOUND if found.is_bound or selected else MEAN,
        "median": np.nan if selected else found.median,
        "mean_detected": np.minimum(detected, cap_dex).mean() if len(detected) else np.nan,
    }
