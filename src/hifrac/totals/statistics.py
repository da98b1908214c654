"""A census of a sample's HI: totals and means for groups of galaxies, and the mass function."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from operator import add
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from hifrac.galaxies.flags import Flag
from hifrac.totals.draws import draw, zero_point_sigmas
from hifrac.totals.groups import Grouping, describe_groups
from hifrac.totals.joint import USUAL_DRAWS, JointDraws
from hifrac.totals.knowledge import LN10, HIPosterior, ModelledCatalog
from hifrac.totals.mass_function import BinContents, MassFunction, mass_function, weight_by_mass
from hifrac.totals.outputs import galaxy_columns, quantile_columns
from hifrac.totals.sums import Basis, Membership, Sums, add_up, basis_of
from hifrac.totals.weights import NO_WEIGHTS, Weights

NO_ROWS = np.empty(0, np.int16)
OVERALL = Grouping("all", ["all", "all and out_of_domain"], NO_ROWS, {})
BY_BASIS = Grouping("basis", [str(basis.name).lower() for basis in Basis], NO_ROWS, {})
CONTENTS_VALUES, MOST_CONTENTS_DRAWS = 2_000_000, 64
# With a larger shared error, as from evolution, a count above a mass is no smooth function of it.
SMOOTH_ERROR_DEX = 0.08
LIKE_CHUNKS = 10  # a chunk's count of each basis is taken to recur in at most this many


@dataclass(frozen=True)
class CensusRequest:
    """Without weights, there is no density and no mass function."""

    groupings: Sequence[Grouping] = ()
    weights: Weights = NO_WEIGHTS
    log_gas_rich: float = 0.0
    n_draws: int = USUAL_DRAWS
    n_kept_draws: int = 0
    seed: int = 0


@dataclass(frozen=True)
class PopulationTotals:
    groups: dict[str, np.ndarray]  # one row a group that has any galaxy, the whole sample first
    mass_function: MassFunction | None
    draws: np.ndarray  # (galaxies, kept draws)
    n_below_limits: int  # unmeasured galaxies whose median lies below what any training survey could see


class _Tallies(NamedTuple):
    """What chunks add up. The groups are those of BY_BASIS and then of the request."""

    counts: np.ndarray  # (groups, Basis)
    weight_with_mstar: np.ndarray
    by_draw: np.ndarray  # each of `Sums` for every group, and then the bins of the mass function
    n_below_limits: int
    contents: BinContents | int


class _Counter:
    def __init__(self, sample: ModelledCatalog, request: CensusRequest) -> None:
        self._sample, self._request, values = sample, request, request.weights.values
        self.joint = JointDraws(request.n_draws, sample.n_members, request.seed)
        self.kept_draws = np.full((len(sample), request.n_kept_draws), np.nan, np.float32, order="F")
        self.scale = (
            1.0 if values is None else float(np.nanmax(values, initial=0)) or 1.0
        )  # Sums are in single precision.
        self._starts = np.cumsum([0, *(len(grouping.labels) for grouping in (BY_BASIS, *request.groupings))])
        usable = None if values is None else np.nan_to_num(values / self.scale)
        self._sizes, self._group_weights = (
            np.concatenate([np.ones(len(Basis)), *(np.bincount(g.index, w, len(g.labels)) for g in request.groupings)])
            for w in (None, usable)
        )
        n_rounds = np.clip(CONTENTS_VALUES // len(sample), 1, MOST_CONTENTS_DRAWS) // sample.n_members
        self._few_zero_points = zero_point_sigmas(
            sample.n_members * max(1, n_rounds), sample.n_members, np.random.default_rng(request.seed)
        )

    def _shares(self, known: HIPosterior, groups: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Each row's largest share of a group, in number or in weight; or 1, to put it in every draw."""
        if self._request.n_kept_draws:
            return np.ones(len(groups))
        basis, asked = groups[:, 0], groups[:, 1:].T
        of_basis = 1 / (np.bincount(basis)[basis] * min(len(self._sample) / len(basis), LIKE_CHUNKS))
        of_weight = np.nan_to_num(weights) / np.maximum(self._group_weights[asked], 1e-300)
        return np.max(
            [known.shared_error_dex > SMOOTH_ERROR_DEX, of_basis, *(1 / self._sizes[asked]), *of_weight], axis=0
        )

    def tallies(self, known: HIPosterior, rows: np.ndarray) -> _Tallies:
        request, values = self._request, self._request.weights.values
        weights = np.ones(len(rows)) if values is None else values[rows].astype(float) / self.scale
        basis = basis_of(known, weights)
        counted, drawn = basis <= Basis.PREDICTED, np.flatnonzero(known.known & ~known.repeats)
        groups = np.column_stack([basis, *(g.index[rows] for g in request.groupings)]) + self._starts[:-1]
        summed = np.column_stack([basis <= Basis.OUT_OF_DOMAIN, *[counted] * len(request.groupings)])
        members = Membership(groups.astype(np.int32), summed, self._starts[-1])

        def by_draw(part: np.ndarray, draws: np.ndarray) -> np.ndarray:
            self.kept_draws[rows[part]] = draws[:, : request.n_kept_draws]
            sums = add_up(known, part, draws, weights[part], members, request.log_gas_rich, request.weights.is_sampled)
            by_mass = [] if values is None else [weight_by_mass(draws, np.where(counted[part], weights[part], 0))]
            return np.vstack([*sums, *by_mass])

        contents: BinContents | int = 0
        if values is not None:
            part, rng = np.flatnonzero(counted), np.random.default_rng([request.seed, 2, rows[0]])
            log_floor = self._sample.model.file.floor_at(known.galaxies.log_mstar[part])
            contents = BinContents.of(
                known, part, draw(known, self._few_zero_points, rng, part), weights[part], log_floor
            )
        with_mstar = summed * np.nan_to_num(weights + 0 * known.galaxies.log_mstar)[:, None]
        return _Tallies(
            members.counts(basis),
            np.bincount(groups.ravel(), with_mstar.ravel(), members.n_groups),
            self.joint.sums(known, drawn, self._shares(known, groups, weights)[drawn], by_draw, rows[0]),
            int((Flag.BELOW_LIMITS.within(known.flags) & ~known.measured & ~known.repeats).sum()),
            contents,
        )


def take_census(
    sample: ModelledCatalog, request: CensusRequest, use_galaxies: Callable[[Iterator[pa.Table]], None] | None = None
) -> PopulationTotals:
    """`use_galaxies` gets each chunk's CENSUS_COLUMNS in turn, so that one pass serves both and none is held."""
    counter, total = _Counter(sample, request), list[_Tallies]()

    def one_chunk(known: HIPosterior, rows: np.ndarray) -> tuple[_Tallies, pa.Table | None]:
        return counter.tallies(known, rows), use_galaxies and galaxy_columns(known, rows, request.weights.vmax_mpc3)

    def galaxies() -> Iterator[pa.Table]:
        for more, table in sample.map("Drawing", one_chunk):
            total[:] = [_Tallies(*map(add, total[0], more)) if total else more]
            yield table

    tables = galaxies()
    if use_galaxies is not None:
        use_galaxies(tables)
    deque(tables, 0)
    counts, weight_with_mstar, by_draw, n_below_limits, contents = total[0]
    sums, by_mass = np.split(by_draw, [len(Sums._fields) * len(counts)])
    groups = describe_groups([OVERALL, BY_BASIS, *request.groupings])
    counts = np.vstack([[counts[: len(Basis)].sum(axis=0)] * len(OVERALL.labels), counts])
    groups |= {"n": counts.sum(axis=1), **{f"n_{name}": n for name, n in zip(BY_BASIS.labels, counts.T, strict=True)}}
    groups |= _statistics(
        Sums(*map(_with_overall, np.split(sums, len(Sums._fields)))),
        _with_overall(weight_with_mstar[:, None]),
        counter.scale if request.weights.density else None,
        np.random.default_rng([request.seed, 4]),
    )
    found = None
    if isinstance(contents, BinContents):
        rng = np.random.default_rng([request.seed, 3])
        found = mass_function(np.maximum(by_mass, 0), contents, counter.scale, request.weights, rng)
    groups = {name: values[groups["n"] > 0] for name, values in groups.items()}
    return PopulationTotals(groups, found, counter.kept_draws, n_below_limits)


def _with_overall(sums: np.ndarray) -> np.ndarray:
    return np.vstack([sums[: Basis.PREDICTED + 1].sum(axis=0), sums[: Basis.OUT_OF_DOMAIN + 1].sum(axis=0), sums])


def _statistics(
    total: Sums, weight_with_mstar: np.ndarray, weight_scale: float | None, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    def logarithm(values: np.ndarray) -> np.ndarray:
        return np.log10(np.where(values > 0, values, np.nan))

    weight = np.where(weight_with_mstar > 0, weight_with_mstar, np.nan)
    by_draw = {
        "log_mhi_total": logarithm(total.mass),
        "mean_gas_fraction": total.gas_fraction / weight,
        "mean_log_gs": total.log_gas_fraction / weight,
        "gas_rich_share": np.clip(total.gas_rich / weight, 0, 1),
    }
    if weight_scale is not None:
        counting_dex = np.sqrt(total.squared_weighted_mass.clip(0)) / np.maximum(total.weighted_mass, 1e-30) / LN10
        counting_dex = counting_dex * zero_point_sigmas(counting_dex.shape[-1], 1, rng)
        by_draw["log_mhi_density"] = logarithm(total.weighted_mass * weight_scale) + counting_dex
    return {name: values for each, draws in by_draw.items() for name, values in quantile_columns(each, draws).items()}
