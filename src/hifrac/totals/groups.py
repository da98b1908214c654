"""Dividing a sample into groups. Every row falls in exactly one, so the groups add up to the whole."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hifrac.catalogues.choices import their_column
from hifrac.catalogues.loading import LoadedCatalog
from hifrac.errors import HifracError
from hifrac.tables.arrow import Column, as_text, is_number, plain_array, take_rows, to_numpy
from hifrac.tables.numbers import numbers_or_nan

Bins = int | Sequence[float] | None
By = str | Sequence[str] | Mapping[str, Bins]
DERIVED = ("log_mstar", "colour", "distance_mpc", "redshift")  # attributes of `Galaxies` that `--by` takes
MOST_GROUPINGS = 10
DEFAULT_BINS = 6
MOST_NUMBERS_AS_CATEGORIES = 12
MOST_GROUPS = 500
BOUNDS = ("low", "high", "colour_low", "colour_high")
MISSING = "(missing)"
PLANE = "colour-mass"
PLANE_LOG_MSTAR = np.arange(7, 12.1, 0.5)
PLANE_COLOUR = np.arange(0, 11) / 10


@dataclass(frozen=True)
class Grouping:
    name: str
    labels: list[str]
    index: np.ndarray  # each row's group
    bounds: dict[str, np.ndarray]  # each group's `low` and `high`, and so on, where it has any


def _binned(values: np.ndarray, edges: np.ndarray) -> tuple[np.ndarray, list[str], np.ndarray]:
    """Each value's bin, and the bins' labels and bounds: below the edges, between, above, and missing."""
    index = np.searchsorted(edges, values, side="right") - (values == edges[-1])
    digits = next(n for n in range(4, 18) if len({f"{edge:.{n}g}" for edge in edges}) == len(edges))
    texts = [np.format_float_positional(e, digits, fractional=False, trim="-") for e in edges]
    between = [f"[{low}, {high})" for low, high in pairwise(texts)]
    labels = [f"below {texts[0]}", *between[:-1], between[-1][:-1] + "]", f"above {texts[-1]}", MISSING]
    bounds = np.array([*pairwise([np.nan, *edges, np.nan]), (np.nan, np.nan)])
    return np.where(np.isfinite(values), index, len(labels) - 1).astype(np.int16), labels, bounds


def by_number(name: str, values: np.ndarray, bins: Bins = None) -> Grouping:
    """Between edges, or in a number of equally filled bins. A few distinct values are a group each."""
    finite = values[np.isfinite(values)]
    if bins is None or isinstance(bins, int | np.integer):
        if bins is not None and not 1 <= bins <= MOST_GROUPS:
            raise HifracError(f"--by {name} takes 1 to {MOST_GROUPS} bins; got {bins}.")
        # The first rows usually show that there are many, which spares sorting the rest.
        most, distinct = MOST_NUMBERS_AS_CATEGORIES if bins is None else 1, np.unique(finite[:1000])
        if len(distinct) <= most and len(distinct := np.unique(finite)) <= most:
            index = np.where(np.isfinite(values), np.searchsorted(distinct, values), len(distinct))
            return Grouping(name, [*(f"{value:.15g}" for value in distinct), MISSING], index, {})
        edges = np.unique(np.quantile(finite, np.linspace(0, 1, (bins or DEFAULT_BINS) + 1), overwrite_input=True))
    else:
        edges = np.asarray(bins, dtype=float)
        if not (2 <= len(edges) <= MOST_GROUPS and np.isfinite(edges).all() and (np.diff(edges) > 0).all()):
            raise HifracError(f"--by {name} takes 2 to {MOST_GROUPS} ascending edges; got {list(bins)}.")
    index, labels, bounds = _binned(values, edges)
    return Grouping(name, labels, index, {"low": bounds[:, 0], "high": bounds[:, 1]})


def by_column(name: str, column: Column, bins: Bins = None) -> Grouping:
    """In bins if the column is mostly numbers, and by value if it is not."""
    if pa.types.is_nested(column.type):
        raise HifracError(f"--by {name}: that column holds several values a row. Pick one, as {name}[0].")
    if is_number(column.type):
        return by_number(name, numbers_or_nan(column), bins)
    texts = pc.utf8_trim_whitespace(as_text(plain_array(column)))
    values = numbers_or_nan(texts)
    if 2 * np.isfinite(values).sum() > np.count_nonzero(to_numpy(pc.utf8_length(texts))):
        return by_number(name, values, bins)
    if bins is not None:
        raise HifracError(f"--by {name}: that column is not numeric, so it takes no bins.")
    distinct = pc.unique(texts).drop_null().sort()
    distinct = distinct.filter(pc.not_equal(distinct, ""))
    if len(distinct) > MOST_GROUPS:
        raise HifracError(f"--by {name}: it has {len(distinct):,} distinct values, and the limit is {MOST_GROUPS}.")
    index = to_numpy(pc.index_in(texts, distinct), len(distinct))
    return Grouping(name, [*distinct.to_pylist(), MISSING], index, {})


def _rounded(derived: np.ndarray) -> np.ndarray:
    """Our quantities are in single precision, where a colour of 0.7 lies just under a bin's edge."""
    values = derived.astype(float)
    return values.round(5, out=values)


def whole_sample(n_rows: int) -> Grouping:
    return Grouping("all", ["all"], np.zeros(n_rows, np.int8), {})


def colour_mass_plane(log_mstar: np.ndarray, colour: np.ndarray) -> Grouping:
    mass_index, mass_labels, mass_bounds = _binned(_rounded(log_mstar), PLANE_LOG_MSTAR)
    colour_index, colour_labels, colour_bounds = _binned(_rounded(colour), PLANE_COLOUR)
    labels = [f"log M* {mass}; g-r {hue}" for mass, hue in product(mass_labels, colour_labels)]
    bounds = np.array([[*mass, *hue] for mass, hue in product(mass_bounds, colour_bounds)])
    index = mass_index * len(colour_labels) + colour_index
    return Grouping(PLANE, labels, index, dict(zip(BOUNDS, bounds.T, strict=True)))


def bins_by_name(loaded: LoadedCatalog, by: By) -> Mapping[str, Bins]:
    """`--by` as a mapping, with its names checked."""
    by = parse_by(by, loaded.header.names)
    if len(by) > MOST_GROUPINGS:
        raise HifracError(f"--by takes at most {MOST_GROUPINGS} columns in one run; got {len(by)}.")
    for name in by.keys() - DERIVED:
        their_column(loaded.header, name, "--by")
    return by


def parse_by(by: By, names: Sequence[str]) -> Mapping[str, Bins]:
    """`names` are columns, which are taken whole even if they hold an equals sign."""
    if isinstance(by, Mapping):
        return by
    return dict(_name_and_bins(names, text) for text in ([by] if isinstance(by, str) else by))


def _name_and_bins(names: Sequence[str], text: str) -> tuple[str, Bins]:
    name, separator, bins = text.rpartition("=")
    if not separator or text in names:
        return text, None
    try:
        return name.strip(), [float(edge) for edge in bins.split(",")] if "," in bins else int(bins)
    except ValueError:
        raise HifracError(f"--by takes NAME, NAME=BINS or NAME=EDGE,EDGE,…; got {text!r}.") from None


def groupings_of(
    loaded: LoadedCatalog, by: Mapping[str, Bins], derived: Mapping[str, np.ndarray], rows: np.ndarray | None = None
) -> list[Grouping]:
    """Of every row, or of `rows`. `derived` is for the same, and gives way to a column of its name."""

    def grouping(name: str, bins: Bins) -> Grouping:
        if name in derived and name not in loaded.header.names:
            return by_number(name, _rounded(derived[name]), bins)
        column = loaded.column(name, "--by")
        return by_column(name, column if rows is None else take_rows(pa.table([column], [name]), rows)[name], bins)

    return [grouping(name, bins) for name, bins in by.items()]


def describe_groups(groupings: Sequence[Grouping]) -> dict[str, np.ndarray]:
    """A row for each group of each: `by`, `bin`, its edges, and the number of its `grouping`."""
    sizes = [len(grouping.labels) for grouping in groupings]
    return {
        "by": np.repeat(np.array([grouping.name for grouping in groupings], object), sizes),
        "bin": np.array([label for grouping in groupings for label in grouping.labels], object),
        **{
            bound: np.concatenate([g.bounds.get(bound, np.full(len(g.labels), np.nan)) for g in groupings])
            for bound in BOUNDS
        },
        "grouping": np.repeat(np.arange(len(sizes)), sizes),
    }
