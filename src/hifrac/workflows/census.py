"""Sum HI over a population, with errors."""

import math
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from hifrac.catalogues.loading import LoadedCatalog
from hifrac.catalogues.options import ReadingOptions, takes_reading_options
from hifrac.errors import HifracError
from hifrac.galaxies.features import Galaxies
from hifrac.models.model import Model, load
from hifrac.models.predictor import provenance_of
from hifrac.progress import notes
from hifrac.report.folder import format_for_galaxies
from hifrac.tables.arrow import CUT_SHORT_KEY, header_keywords
from hifrac.tables.display import summary_as_html
from hifrac.tables.large import StreamedRows
from hifrac.tables.memory import Catalog
from hifrac.tables.writing import is_plain_text, write_table
from hifrac.totals.findings import Findings
from hifrac.totals.groups import DERIVED, Bins, By, Grouping, bins_by_name, colour_mass_plane, groupings_of
from hifrac.totals.joint import MOST_DRAWS, check_draws, usual_draws
from hifrac.totals.knowledge import ModelledCatalog, load_with_model
from hifrac.totals.outputs import (
    CENSUS_COLUMNS,
    GROUPS,
    MASS_FUNCTION,
    SCHECHTER,
    Described,
    described_table,
    galaxy_columns,
)
from hifrac.totals.statistics import CensusRequest, take_census
from hifrac.totals.streaming import is_large
from hifrac.totals.vmax import MagnitudeLimit, find_volumes
from hifrac.totals.weights import read_weights, with_volumes
from hifrac.workflows.result import Destination, GroupedResult

MOST_EXPORTED_VALUES = 200_000_000
STEMS = ("census", "mass_function", "schechter", "census_galaxies", "census_draws")


@dataclass(frozen=True)
class Census(GroupedResult):
    """What `census` found. Printing it gives the summary. Tables are of the kind given (astropy for a path).

    Attributes
    ----------
    findings : Findings
        The groups and the mass function as arrays, with the summary and its cautions.
    draws : ndarray
        Joint draws of log10(M_HI/M☉), shaped (rows, `export_draws`).

    Examples
    --------
    >>> result = hifrac.census("examples/skyserver_simulated.csv", export_draws=10)
    >>> result.overall["n"], result.draws.shape
    (40, (40, 10))
    """

    findings: Findings
    draws: np.ndarray = field(repr=False)
    _loaded: LoadedCatalog = field(repr=False)
    _galaxies: Callable[[], Iterable[pa.Table]] = field(repr=False)

    @property
    def overall(self) -> dict[str, Any]:
        """The whole sample's row of `groups`."""
        return self.findings.overall

    @property
    def schechter(self) -> dict[str, float] | None:
        """`log_m_star`, `alpha` and `log_phi_star`, with their quantiles; None where there is no fit."""
        return self.findings.schechter

    @cached_property
    def new_columns(self) -> pa.Table:
        """The columns that `table` adds. For a large file they are worked out only now."""
        return pa.concat_tables(self._galaxies())

    @cached_property
    def groups(self) -> Any:
        """A row for each group, the whole sample first."""
        return self._in_callers_kind(described_table(self.findings.groups, GROUPS))

    @cached_property
    def mass_function(self) -> Any:
        """None without weights, a volume or a magnitude limit."""
        found = self.findings.mass_function
        return found and self._in_callers_kind(described_table(found.bins, MASS_FUNCTION))

    @cached_property
    def table(self) -> Any:
        """Every row, with its best estimate."""
        return self._loaded.extended(CENSUS_COLUMNS, self.new_columns)

    def _summary_lines(self) -> list[str]:
        return self.findings.summary()

    def _main_table(self) -> pa.Table:
        return self.findings.main_table()

    def _repr_html_(self) -> str:
        return summary_as_html(str(self), described_table(self.findings.groups, GROUPS))

    def _tables_to_print(self) -> list[pa.Table]:
        return self.findings.printed_tables()

    def _write_report(self, folder: Path, table_format: str) -> None:
        from hifrac.report.census_page import write_census_page

        findings, in_latex = self.findings, table_format == "tex"
        tables = {"census": described_table(findings.groups, GROUPS)}
        if (found := findings.mass_function) is not None:
            tables["mass_function"] = described_table(found.bins, MASS_FUNCTION)
            tables |= {} if found.schechter is None else {"schechter": described_table(found.schechter, SCHECHTER)}
        for stem, table in tables.items():
            write_table(folder / f"{stem}.csv", table)
            if in_latex:
                write_table(
                    folder / f"{stem}.tex", findings.main_table() if stem == "census" else table, self._provenance
                )
        if self.draws.size:
            each = {f"log_mhi_draw_{j}": values for j, values in enumerate(self.draws.T)}
            descriptions = {"row": Described("Row of the catalogue, from 0")}
            descriptions |= dict.fromkeys(each, Described("A draw of log10(M_HI/Msun)"))
            table = described_table({"row": np.arange(len(self.draws))} | each, descriptions)
            write_table(folder / f"census_draws.{'csv' if in_latex else table_format}", table, self._provenance)
        write_census_page(folder, findings, self._provenance)


@takes_reading_options
def census(
    catalog: Catalog,
    output: str | os.PathLike | None = None,
    *,
    by: By = (),
    weights: str | None = None,
    per_mpc3: bool = False,
    volume: float | None = None,
    magnitude_limit: float | None = None,
    area: float | None = None,
    redshift_range: tuple[float, float] | None = None,
    bright_limit: float | None = None,
    gas_rich: float = 1.0,
    draws: int | None = None,
    export_draws: int = 0,
    table_format: str = "csv",
    ignore_hi: bool = False,
    allow_truncated: bool = False,
    seed: int = 0,
    model: str | os.PathLike | Model = "population",
    **options: Unpack[ReadingOptions],
) -> Census:
    """Sum HI over a population: total mass, gas fractions and the mass function, overall and in groups.

    Parameters
    ----------
    catalog : path, or astropy, pandas or Arrow table
        The galaxies.
    output : path, optional
        A folder for the report and its tables, or a ``.tex`` file for the groups alone.
    by : str, sequence of str, or mapping
        Columns to divide by. Give a number of bins or their edges as a mapping's values, or as "NAME=8,9,10".
    weights : str, optional
        A column of weights. It adds the mass function.
    per_mpc3 : bool
        The weights are 1/Vmax in Mpc⁻³, where neither their name nor their unit says so.
    volume : float, optional
        The volume that the catalogue fills, in Mpc³ for H0 = 70. It adds the mass function.
    magnitude_limit : float, optional
        The faintest r of a flux-limited sample, after Galactic extinction. It adds the mass function, by 1/Vmax.
    area : float, optional
        That sample's area, in square degrees.
    redshift_range : pair of float, optional
        Its lowest and highest redshift. By default they are the catalogue's own.
    bright_limit : float, optional
        Its brightest r, or 0 for none. By default it is where the counts stop short, if they do.
    gas_rich : float
        The M_HI/M* above which a galaxy is gas-rich.
    draws : int, optional
        The number of joint draws: by default 2,000, falling to 200 for a million rows.
    export_draws : int
        How many of them to keep for every galaxy.
    table_format : str
        Of the tables of galaxies and draws in `output`: csv, fits, parquet, ecsv, vot, tsv or tex. The last also
        writes the groups and the mass function in LaTeX.
    ignore_hi : bool
        Leave out the table's HI measurements and limits.
    allow_truncated : bool
        Sum a table even though its server says that it left rows out.
    seed : int
        Of the draws.
    model : str, path or Model
        "population", "alfalfa-detected" or a model file.
    {reading options}

    Returns
    -------
    Census

    Examples
    --------
    >>> total = hifrac.census("examples/skyserver_simulated.csv", by={"log_mstar": 3}).overall
    >>> total["log_mhi_total_p16"] < total["log_mhi_total"] < total["log_mhi_total_p84"]
    True
    """
    _check_options(volume, gas_rich, draws, export_draws, seed)
    limit = MagnitudeLimit.checked(magnitude_limit, area, redshift_range, bright_limit)
    if limit is not None and volume is not None:
        raise HifracError("--magnitude-limit works out each galaxy's volume, so leave out --volume.")
    every_name = [f"{stem}.{ending}" for stem in STEMS for ending in ("csv", table_format)]
    destination = Destination.checked(output, table_format, every_name, inputs=[catalog])
    keep_text = destination.folder is not None and is_plain_text(f"census_galaxies.{table_format}")
    loaded, sample = load_with_model(
        catalog, load(model), options, ignore_hi, () if limit is None else ("distance",), keep_text=keep_text
    )
    if (remark := header_keywords(loaded.schema).get(CUT_SHORT_KEY)) and not allow_truncated:
        raise HifracError(
            f"The table is truncated ({remark}), so its totals would be too low. Fetch it again with a higher row "
            "limit, or give --allow-truncated to sum only these rows."
        )
    n_rows = loaded.n_rows
    if n_rows * export_draws > MOST_EXPORTED_VALUES:
        raise HifracError(
            f"--export-draws: {n_rows:,} rows allow at most {MOST_EXPORTED_VALUES // n_rows:,} draws of each."
        )
    wanted, row_weights = bins_by_name(loaded, by), read_weights(loaded, weights, volume, per_mpc3)
    if limit is not None:
        row_weights = with_volumes(row_weights, find_volumes(sample, limit))
    n_draws = draws or max(usual_draws(n_rows), export_draws)
    request = CensusRequest(
        _groupings(loaded, sample, wanted), row_weights, math.log10(gas_rich), n_draws, export_draws, seed
    )
    provenance, held = provenance_of(sample.model, loaded.reading), list[pa.Table]()
    with destination.staging_folder("census") as stage:

        def use_galaxies(tables: Iterator[pa.Table]) -> None:
            if not is_large(catalog):
                held.extend(tables)
                tables = iter(held)
            if stage is not None:
                path = stage / f"census_galaxies.{format_for_galaxies(table_format, n_rows)}"
                loaded.write(path, CENSUS_COLUMNS, StreamedRows(tables), provenance)

        found = take_census(sample, request, None if stage is None and is_large(catalog) else use_galaxies)
        findings = Findings(
            found.groups,
            found.mass_function,
            row_weights.per_mpc3,
            gas_rich,
            n_draws,
            found.n_below_limits,
            row_weights.volumes,
        )
        for caution in findings.cautions():
            notes.info(caution)
        again = partial(sample.map, "Estimating", partial(galaxy_columns, vmax_mpc3=row_weights.vmax_mpc3))
        galaxies = held.copy if held else again
        result = Census(findings, found.draws, loaded, galaxies, _catalog=catalog, _provenance=provenance)
        result._write(destination, stage)
    return result


def _check_options(volume: float | None, gas_rich: float, draws: int | None, export_draws: int, seed: int) -> None:
    for option, value in {"--volume": volume, "--gas-rich": gas_rich}.items():
        if value is not None and not 0 < value < math.inf:
            raise HifracError(f"{option} takes a positive number, not a logarithm; got {value:g}.")
    check_draws(draws, seed)
    if not 0 <= export_draws <= (draws or MOST_DRAWS):
        raise HifracError(f"--export-draws takes 0 to {draws or MOST_DRAWS:,}; got {export_draws:,}.")


def _groupings(loaded: LoadedCatalog, sample: ModelledCatalog, by: Mapping[str, Bins]) -> list[Grouping]:
    names = [name for name in DERIVED if name in by]

    def one_chunk(_: object, galaxies: Galaxies) -> list[np.ndarray]:
        return [colour_mass_plane(galaxies.log_mstar, galaxies.colour).index, *(getattr(galaxies, n) for n in names)]

    cells, *derived = sample.from_galaxies(one_chunk)
    plane = replace(colour_mass_plane(np.empty(0), np.empty(0)), index=cells)
    return [*groupings_of(loaded, by, dict(zip(names, derived, strict=True))), plane]
