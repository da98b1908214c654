"""What is known of each galaxy's HI: the model's prediction, with any measurement or upper limit taken in."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import jax
import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from hifrac.catalogues.boundary import to_measurements
from hifrac.catalogues.loading import LoadedCatalog, load_catalog
from hifrac.catalogues.options import ReadingOptions
from hifrac.errors import HifracError
from hifrac.galaxies.features import Galaxies, derive
from hifrac.galaxies.measurements import Measurements
from hifrac.models import kernels
from hifrac.models.compiled import in_blocks
from hifrac.models.mixture import MIXTURE_CHUNK_ROWS, Mixture
from hifrac.models.model import Model
from hifrac.models.predictor import Forecast
from hifrac.progress import notes
from hifrac.surveys.hi_records import best_of
from hifrac.surveys.same_galaxy import Duplicates, find_duplicates
from hifrac.surveys.table_hi import is_matched, records_in_use
from hifrac.tables.memory import Catalog
from hifrac.threads import CHUNK_ROWS, map_chunks
from hifrac.totals.streaming import is_large

T = TypeVar("T")

LN10 = math.log(10)
UNSTATED_ERROR_DEX = 0.1
# A larger error comes from a mass near zero, and as a scatter in dex would give it a vast upward tail.
LARGEST_ERROR_DEX = 0.5
LEAST_OWN_SIGMA_DEX = 1e-3
LEAST_RESOLVED_LEVEL = 1e-12  # Mixture.ppf works with differences from one half
LEAST_SINGLE_LEVEL = 1e-4

_single_quantiles = jax.jit(kernels.quantiles)


def _quantiles(mixture: Mixture, levels: np.ndarray) -> np.ndarray:
    """In single precision, as `predict` gives them, but for rows whose levels lie too far into the tail for that."""
    levels = np.broadcast_to(levels, (len(levels), len(mixture)))
    single = np.maximum(levels, LEAST_SINGLE_LEVEL).astype(np.float32)
    parts = (
        np.moveaxis(part, 0, -1).astype(np.float32, "C") for part in (mixture.weights, mixture.means, mixture.sigmas)
    )
    found = in_blocks(_single_quantiles, *parts, single, special.ndtri(single)).astype(float)
    if (deep := levels.min(axis=0) < LEAST_SINGLE_LEVEL).any():
        found[:, deep] = mixture[deep].ppf(np.maximum(levels[:, deep], LEAST_RESOLVED_LEVEL))
    return found


def own_sigmas(sigmas: np.ndarray, shared_error_dex: np.ndarray) -> np.ndarray:
    """Widths without the part that all galaxies share."""
    return np.sqrt(np.maximum(sigmas**2 - shared_error_dex**2, LEAST_OWN_SIGMA_DEX**2))


@dataclass(frozen=True)
class HIPosterior:
    """A measured galaxy's mixture is its measurement. Any other's is the prediction, to be cut at `limit`."""

    mixture: Mixture
    measured: np.ndarray
    limit: np.ndarray  # infinite where there is none
    shared_error_dex: np.ndarray  # the part of each width that is common to all predictions
    galaxies: Galaxies
    flags: np.ndarray
    model_label: str
    repeats: np.ndarray  # rows whose galaxy is counted in another

    @classmethod
    def from_forecast(cls, forecast: Forecast, repeats: np.ndarray | None = None) -> "HIPosterior":
        mixture, galaxies = forecast.mixture, forecast.galaxies
        measured = np.isfinite(galaxies.log_mhi)
        if measured.any():
            error = np.where(galaxies.log_mhi_err > 0, galaxies.log_mhi_err, UNSTATED_ERROR_DEX)
            error, where = np.minimum(error, LARGEST_ERROR_DEX), measured[:, None, None]
            mixture = Mixture(
                np.where(where, 1, mixture.weights),
                np.where(where, galaxies.log_mhi[:, None, None], mixture.means),
                np.where(where, error[:, None, None], mixture.sigmas),
            )
        limit = np.where(measured | np.isnan(galaxies.log_mhi_limit), np.inf, galaxies.log_mhi_limit)
        return cls(
            mixture,
            measured,
            limit,
            np.where(measured, 0, forecast.shared_error_dex),
            galaxies,
            forecast.flags,
            forecast.model_label,
            np.zeros(len(measured), bool) if repeats is None else repeats,
        )

    @property
    def known(self) -> np.ndarray:
        """Rows with a measurement or a prediction."""
        return np.isfinite(self.mixture.means[:, 0, 0])

    @property
    def limited(self) -> np.ndarray:
        return np.isfinite(self.limit) & self.known

    def quantiles(self, levels: ArrayLike) -> np.ndarray:
        """Of log10 M_HI, shaped (levels, galaxies)."""
        levels, mixture = np.reshape(levels, (-1, 1)), self.mixture
        found = mixture.means[:, 0, 0] + mixture.sigmas[:, 0, 0] * special.ndtri(levels)
        if (predicted := ~self.measured).any():
            mixture, limit = mixture if predicted.all() else mixture[predicted], self.limit[predicted]
            levels = levels * (mixture.cdf(limit) if self.limited.any() else 1)
            found[:, predicted] = np.minimum(_quantiles(mixture, levels), limit)
        return found

    def chance(self, threshold: np.ndarray, softness_dex: np.ndarray) -> np.ndarray:
        """Of detection, by an observation that finds log mass y with chance Φ((y − threshold) / softness).

        The softness comes mostly from the unknown line width, which an earlier search met too. So a galaxy
        that was missed before is found only if it lies between the two thresholds.
        """
        blurred = self.mixture.broadened(softness_dex)
        missed = blurred.cdf(threshold)
        if self.limited.any():
            before = blurred.cdf(self.limit)
            at_the_limit = np.where(np.isnan(missed), np.nan, threshold >= self.limit)
            missed = np.minimum(np.divide(missed, before, out=at_the_limit, where=before > 0), 1)
        return 1 - missed

    def if_true(self, member: int, zero_point_sigmas: float = 0.0) -> "HIPosterior":
        """What would be left unknown if this member were right, but for this error in the zero point."""
        one, shared = self.mixture.member(member), self.shared_error_dex[:, None, None]
        mixture = Mixture(one.weights, one.means + zero_point_sigmas * shared, own_sigmas(one.sigmas, shared))
        return replace(self, mixture=mixture, shared_error_dex=np.zeros(len(mixture)))


@dataclass(frozen=True)
class ModelledCatalog:
    """A catalogue's measurements and a model. Mixtures are large, so they are made on demand."""

    model: Model
    measurements: Measurements
    duplicates: Duplicates
    listed: np.ndarray  # as detected by a survey, with or without a usable mass

    def __len__(self) -> int:
        return len(self.measurements)

    @cached_property
    def n_members(self) -> int:
        return self.at(slice(1)).mixture.n_members

    def from_galaxies(self, function: Callable[[Measurements, Galaxies], Sequence[np.ndarray]]) -> list[np.ndarray]:
        """Join the arrays that `function` makes of each chunk's measurements and `Galaxies`. No model is run."""

        def one_chunk(rows: range) -> tuple[slice, Sequence[np.ndarray]]:
            span = slice(rows.start, rows.stop)
            measurements = self.measurements[span]
            return span, function(measurements, derive(measurements))

        joined: list[np.ndarray] = []
        for span, parts in map_chunks(one_chunk, [range(len(self))], CHUNK_ROWS):
            joined = joined or [np.empty(len(self), part.dtype) for part in parts]
            for whole, part in zip(joined, parts, strict=True):
                whole[span] = part
        return joined

    def properties(self, *names: str) -> list[np.ndarray]:
        """These attributes of `Galaxies` for every row, in one type."""
        return self.from_galaxies(lambda _, galaxies: list(np.array([getattr(galaxies, name) for name in names])))

    def at(self, rows: slice | np.ndarray) -> HIPosterior:
        forecast = self.model.forecast(self.measurements[rows])
        return HIPosterior.from_forecast(forecast, self.duplicates.repeats[rows])

    def map(
        self,
        doing: str,
        function: Callable[[HIPosterior, np.ndarray], T],
        rows: np.ndarray | None = None,
        chunk_rows: int | None = None,
    ) -> Iterator[T]:
        """`function(knowledge, its rows)` for one chunk of `rows` after another, on every core."""

        def one_chunk(chunk: np.ndarray | range) -> T:
            if isinstance(chunk, range):
                return function(self.at(slice(chunk.start, chunk.stop)), np.arange(chunk.start, chunk.stop))
            return function(self.at(chunk), chunk)

        wanted, step = (
            range(len(self)) if rows is None else rows,
            min(chunk_rows or MIXTURE_CHUNK_ROWS, MIXTURE_CHUNK_ROWS),
        )
        return map_chunks(one_chunk, [wanted], step, doing, len(wanted))


def load_with_model(
    catalog: Catalog,
    model: Model,
    options: ReadingOptions,
    ignore_hi: bool,
    need: tuple[str, ...] = (),
    output: str | os.PathLike | None = None,
    keep_text: bool = False,
    without_survey: str | None = None,
) -> tuple[LoadedCatalog, ModelledCatalog]:
    """As `plan` and `census` begin: with the best of all HI data, but for those of a survey that is to be forecast."""
    need = tuple(dict.fromkeys((*model.needs, *need, *(() if ignore_hi else ("optional hi",)))))
    loaded = load_catalog(
        catalog,
        options,
        need=need,
        raw=model.raw_columns,
        output=output,
        keep_text=keep_text,
        on_disk=is_large(catalog),
    )
    if not loaded.n_rows:
        raise HifracError(f"{loaded.name or 'The table'} has no rows.")
    if model.describes == "detections":
        notes.info("%s describes galaxies that were detected, and overestimates the HI of others.", model.name)
    measurements = loaded.measurements.without_hi() if ignore_hi else loaded.measurements
    listed = np.zeros(loaded.n_rows, bool)
    duplicates = find_duplicates(measurements)
    duplicates.announce()
    if ignore_hi or not is_matched(loaded):
        measurements = duplicates.with_pooled_hi(measurements)
    else:
        records = records_in_use(loaded, derive(measurements))
        if without_survey and records.pop(without_survey, None):
            notes.info("The table holds the result of %s itself, so this forecast leaves that out.", without_survey)
        best = best_of({name: duplicates.pooled(record) for name, record in records.items()}, loaded.n_rows).record
        inputs = {"log_mhi": best.log_mhi, "log_mhi_err": best.log_mhi_err, "log_mhi_limit": best.log_mhi_limit}
        measurements = replace(measurements, hi=to_measurements(inputs).hi)
        listed = best.detected
    return loaded, ModelledCatalog(model, measurements, duplicates, listed)
