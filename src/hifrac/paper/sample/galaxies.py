"""The paper's 31,501 galaxies, their splits, and the noisy copies that test robustness."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from hifrac.catalogues.reading import Columns
from hifrac.errors import HifracError
from hifrac.paper.config import Config
from hifrac.paper.sample.columns import MEASURED_WITH_ERRORS, PROCESSED, PROXY, STELLAR_MASS, TARGET
from hifrac.sky.healpix import pixel_centres, pixel_of, pixel_outlines, pixels_in_box
from hifrac.surveys import durbala
from hifrac.validation.splits import Split, random_split

DURBALA_FILES = (durbala.README, *durbala.TABLES)
FEWEST_ROWS = 30


def read_durbala() -> Columns:
    """Its columns under their published names, with NaN for gaps."""
    table = durbala.read_table()
    return {
        name: np.asarray(column.filled(np.nan) if np.ma.is_masked(column) else column) for name, column in table.items()
    }


def proxy(columns: Columns) -> np.ndarray:
    """The released table's `surface_brightness_proxy`, which has no size in it."""
    return columns["iMAG"] + 2.5 * np.log1p(columns["b/a"])


@dataclass(frozen=True)
class PaperSample:
    """Every column, with its gaps; the random split; and each galaxy's pixel, with those withheld."""

    columns: Columns
    split: Split
    nside: int
    pixel: np.ndarray
    withheld_pixels: np.ndarray

    @classmethod
    def build(cls, columns: Columns, config: Config) -> "PaperSample":
        sky = config.sky_holdout
        return cls(
            columns,
            random_split(len(columns["RAdeg"]), config.split.validation, config.split.test, config.seed),
            sky.nside,
            pixel_of(columns["RAdeg"], columns["DEdeg"], sky.nside),
            pixels_in_box(sky.nside, sky.ra_deg, sky.dec_deg),
        )

    def check_sky_holdout(self) -> None:
        if min(self.in_sky.sum(), *map(len, self.split.without(self.in_sky))) < FEWEST_ROWS:
            raise HifracError(
                f"sky_holdout: the region holds {self.in_sky.sum():,} of {len(self.pixel):,} galaxies, which "
                "leaves too few on one side. ALFALFA covers Dec 0 to 36, at RA 113 to 248 and 328 to 47."
            )

    @cached_property
    def in_sky(self) -> np.ndarray:
        return np.isin(self.pixel, self.withheld_pixels)

    def rows(self, holdout: str) -> Columns:
        """The row numbers of each part, for fits whose `holdout` is `sky`, or else a part of the random split."""
        if holdout != "sky":
            return self.split._asdict()
        training, validation, test = self.split.without(self.in_sky)
        sky = np.flatnonzero(self.in_sky)
        return {"training": training, "validation": validation, "test-outside-sky": test, "sky": sky}

    def filled(self, name: str, holdout: str = "test", columns: Columns | None = None) -> np.ndarray:
        """A column, ours or that of `columns`, whose gaps hold the median of the training rows.

        As in the released table, the proxy is computed after its two terms have been filled.
        """
        if name == PROXY:
            return proxy({term: self.filled(term, holdout, columns) for term in ("iMAG", "b/a")})
        values, training = (columns or self.columns)[name], self.rows(holdout)["training"]
        return np.where(np.isnan(values), np.nanmedian(self.columns[name][training]), values)

    @property
    def log_gs(self) -> np.ndarray:
        """log(M_HI/M*) as the paper has it, on the processed table."""
        return self.columns[TARGET] - self.filled(STELLAR_MASS)

    def full_table(self) -> pa.Table:
        columns = self.columns | {"log_gs": self.columns[TARGET] - self.columns[STELLAR_MASS]}
        arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
        return pa.table(arrays | {"ObjID": pa.array(columns["ObjID"], mask=columns["ObjID"] < 0)})

    def processed_table(self) -> pa.Table:
        return pa.table({"AGC": self.columns["AGC"]} | {name: self.filled(name) for name in PROCESSED})

    def splits_table(self) -> pa.Table:
        """Each galaxy's part, with the parts in turn and each in the order that the split drew it."""
        rows = np.concatenate(self.split)
        parts = np.repeat(self.split._fields, [len(part) for part in self.split])
        where = {"healpix": self.pixel[rows], "sky_holdout": self.in_sky[rows]}
        return pa.table({"AGC": self.columns["AGC"][rows], "split": parts, **where})

    def sky_holdout_table(self) -> pa.Table:
        pixels = self.withheld_pixels
        (ra, dec), (ra_edges, dec_edges) = pixel_centres(pixels, self.nside), pixel_outlines(pixels, self.nside)
        angles = {"ra_deg": ra, "dec_deg": dec, "ra_min_deg": ra_edges.min(1), "ra_max_deg": ra_edges.max(1)}
        angles |= {"dec_min_deg": dec_edges.min(1), "dec_max_deg": dec_edges.max(1)}
        return pa.table(
            {"healpix": pixels, "nside": [self.nside] * len(pixels), "order": ["ring"] * len(pixels)}
            | {name: np.round(values, 4) for name, values in angles.items()}
            | {"n_galaxies": np.bincount(self.pixel, minlength=12 * self.nside**2)[pixels]}
        )


def load_paper_sample(config: Config) -> PaperSample:
    columns = read_durbala()
    sample = PaperSample.build(columns | {PROXY: proxy(columns)}, config)
    sample.check_sky_holdout()
    return sample


def with_noise(columns: Columns, multiple: float, largest_error: float, seed: int) -> Columns:
    """Scatter each measurement by a multiple of its error. Every multiple uses the same draws."""
    rng, noisy = np.random.default_rng(seed), dict(columns)
    for name in MEASURED_WITH_ERRORS:
        error = np.minimum(np.nan_to_num(columns[f"e_{name}"]), largest_error)
        noisy[name] = columns[name] + multiple * error * rng.standard_normal(len(error))
    noisy["b/a"] = np.clip(noisy["b/a"], 0.05, 1)
    return noisy | {PROXY: proxy(noisy)}
