"""The paper's 31,501 galaxies, their splits, and the noisy copies that test robustness.

The galaxies are all the ALFALFA detections of Durbala et al. (2020). They are divided in two ways (section 2.10), and
the `holdout` argument that recurs in this package says which one a fit uses:

"test"
    The random split into training, validation and test galaxies.
"validation"
    The same split, for a trial of the search, which is never scored on the test galaxies.
"sky"
    The same split less one region of the sky, whose galaxies all become a further test set.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from hifrac.errors import HifracError
from hifrac.paper.config import (
    DISTANCE_COLUMNS,
    MEASURED_WITH_ERRORS,
    PROXY,
    STELLAR_MASS,
    TABLE_1_INPUTS,
    TARGET,
    Config,
)
from hifrac.sky.healpix import pixel_centres, pixel_of, pixel_outlines, pixels_in_box
from hifrac.surveys.public import DURBALA_README, DURBALA_TABLES, read_durbala_table
from hifrac.validation.splits import Split, random_split

ArraysByName = dict[str, np.ndarray]

DURBALA_FILES = (DURBALA_README, *DURBALA_TABLES)
# A split with fewer galaxies than this is too small to fit or to score.
MIN_SPLIT_ROWS = 30
# Added noise must not make a galaxy flatter than any in the catalogue.
MIN_NOISY_AXIS_RATIO = 0.05


def load_paper_sample(config: Config) -> "PaperSample":
    """Read Durbala's catalogue, which is downloaded on first use, and split it as the configuration says."""
    columns = {
        name: np.asarray(column.filled(np.nan) if np.ma.is_masked(column) else column)
        for name, column in read_durbala_table().items()
    }
    columns[PROXY] = surface_brightness_proxy(columns)
    sample = PaperSample.build(columns, config)
    _check_sky_holdout(sample)
    return sample


def surface_brightness_proxy(columns: ArraysByName) -> np.ndarray:
    """Return iMAG + 2.5 ln(1 + b/a), in mag, as in the authors' released table. Despite its name, it uses no size."""
    return columns["iMAG"] + 2.5 * np.log1p(columns["b/a"])


def _check_sky_holdout(sample: "PaperSample") -> None:
    """Refuse a region that holds too few galaxies, or that leaves too few in a split outside it."""
    n_inside = sample.in_sky_holdout.sum()
    n_outside_by_split = map(len, sample.split.without(sample.in_sky_holdout))
    if min(n_inside, *n_outside_by_split) < MIN_SPLIT_ROWS:
        raise HifracError(
            f"sky_holdout: the region holds {n_inside:,} of {len(sample.pixel):,} galaxies, which "
            "leaves too few on one side. ALFALFA covers Dec 0 to 36, at RA 113 to 248 and 328 to 47."
        )


@dataclass(frozen=True)
class PaperSample:
    """A table of galaxies, with its random split and its sky holdout.

    Attributes
    ----------
    columns : dict of str to ndarray
        Every column, with NaN where a value is missing.
    split : Split
        The row numbers of the random split.
    nside : int
        The resolution of the HEALPix grid.
    pixel : ndarray
        Each galaxy's HEALPix pixel, in ring order.
    withheld_pixels : ndarray
        The pixels that make up the sky holdout.
    """

    columns: ArraysByName
    split: Split
    nside: int
    pixel: np.ndarray
    withheld_pixels: np.ndarray

    @classmethod
    def build(cls, columns: ArraysByName, config: Config) -> "PaperSample":
        """Split any table that has positions in the columns RAdeg and DEdeg."""
        sky = config.sky_holdout
        return cls(
            columns=columns,
            split=random_split(len(columns["RAdeg"]), config.split.validation, config.split.test, config.seed),
            nside=sky.nside,
            pixel=pixel_of(columns["RAdeg"], columns["DEdeg"], sky.nside),
            withheld_pixels=pixels_in_box(sky.nside, sky.ra_deg, sky.dec_deg),
        )

    @cached_property
    def in_sky_holdout(self) -> np.ndarray:
        """Whether each galaxy lies in a withheld pixel."""
        return np.isin(self.pixel, self.withheld_pixels)

    @property
    def has_good_photometry(self) -> np.ndarray:
        """Whether each galaxy has good photometry. The others have no absolute magnitude, colour or stellar mass."""
        return self.columns["Flag"] == 1

    @property
    def log_gas_fraction(self) -> np.ndarray:
        """log(G/S) = log(M_HI/M*) of eq. 1, with missing stellar masses filled, as the paper has it (section 2.6)."""
        return self.columns[TARGET] - self.filled_column(STELLAR_MASS)

    def rows_by_split(self, holdout: str) -> ArraysByName:
        """Return the row numbers of each split, by the split's name, for a fit with this `holdout`."""
        if holdout != "sky":
            return self.split._asdict()
        training, validation, test = self.split.without(self.in_sky_holdout)
        inside = np.flatnonzero(self.in_sky_holdout)
        return {"training": training, "validation": validation, "test-outside-sky": test, "sky": inside}

    def filled_column(self, name: str, holdout: str = "test", columns: ArraysByName | None = None) -> np.ndarray:
        """Return a column with its missing values replaced by the median of the holdout's training rows.

        `columns` may give a noisy copy of the table to fill; the median still comes from the table without noise.
        As in the released table, the proxy is computed after its two terms have been filled.
        """
        if name == PROXY:
            terms = {term: self.filled_column(term, holdout, columns) for term in ("iMAG", "b/a")}
            return surface_brightness_proxy(terms)
        values = (columns or self.columns)[name]
        training_median = np.nanmedian(self.columns[name][self.rows_by_split(holdout)["training"]])
        return np.where(np.isnan(values), training_median, values)

    def full_table(self) -> pa.Table:
        """Return the paper's full table (section 2.6): every column and log(G/S), with nulls for missing values."""
        columns = self.columns | {"log_gs": self.columns[TARGET] - self.columns[STELLAR_MASS]}
        arrays = {name: pa.array(values, from_pandas=True) for name, values in columns.items()}
        arrays["ObjID"] = pa.array(columns["ObjID"], mask=columns["ObjID"] < 0)  # An integer cannot be NaN.
        return pa.table(arrays)

    def processed_table(self) -> pa.Table:
        """Return the paper's processed table (section 2.6), with the two distance columns that the released one has."""
        names = (*TABLE_1_INPUTS, *DISTANCE_COLUMNS, TARGET)
        return pa.table({"AGC": self.columns["AGC"]} | {name: self.filled_column(name) for name in names})

    def splits_table(self) -> pa.Table:
        """Return each galaxy's split and pixel. The splits follow one another, each in the order it was drawn."""
        rows = np.concatenate(self.split)
        return pa.table(
            {
                "AGC": self.columns["AGC"][rows],
                "split": np.repeat(self.split._fields, [len(split_rows) for split_rows in self.split]),
                "healpix": self.pixel[rows],
                "sky_holdout": self.in_sky_holdout[rows],
            }
        )

    def sky_holdout_table(self) -> pa.Table:
        """Return each withheld pixel's centre, bounds and number of galaxies (section 2.17)."""
        pixels = self.withheld_pixels
        ra_deg, dec_deg = pixel_centres(pixels, self.nside)
        corner_ra_deg, corner_dec_deg = pixel_outlines(pixels, self.nside)
        angles = {
            "ra_deg": ra_deg,
            "dec_deg": dec_deg,
            "ra_min_deg": corner_ra_deg.min(axis=1),
            "ra_max_deg": corner_ra_deg.max(axis=1),
            "dec_min_deg": corner_dec_deg.min(axis=1),
            "dec_max_deg": corner_dec_deg.max(axis=1),
        }
        return pa.table(
            {
                "healpix": pixels,
                "nside": [self.nside] * len(pixels),
                "order": ["ring"] * len(pixels),
                **{name: np.round(values, 4) for name, values in angles.items()},
                "n_galaxies": np.bincount(self.pixel, minlength=12 * self.nside**2)[pixels],
            }
        )


def with_noise(columns: ArraysByName, multiple: float, largest_error: float, seed: int) -> ArraysByName:
    """Return a copy of the table with Gaussian noise added to each measurement that has an error (section 2.16).

    A value x with catalogue error σ becomes x + multiple · min(σ, largest_error) · ε, with ε ~ N(0, 1), and stays as it
    is if σ is missing. Every multiple uses the same draws of ε. The proxy is then recomputed from the noisy values.
    """
    rng = np.random.default_rng(seed)
    noisy = dict(columns)
    for name in MEASURED_WITH_ERRORS:
        error = np.minimum(np.nan_to_num(columns[f"e_{name}"]), largest_error)
        noisy[name] = columns[name] + multiple * error * rng.standard_normal(len(error))
    noisy["b/a"] = np.clip(noisy["b/a"], MIN_NOISY_AXIS_RATIO, 1)
    noisy[PROXY] = surface_brightness_proxy(noisy)
    return noisy
