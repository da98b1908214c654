"""The columns that only an HI catalogue has, found and converted as any other input is."""

import math
from collections.abc import Mapping

import numpy as np

from hifrac.catalogues.checks import first_to_hold
from hifrac.catalogues.header import Header, simplified
from hifrac.catalogues.hi_columns import FLAG_INPUTS, Sense, flag_named_by_user, separate_limits, subject_and_sense
from hifrac.catalogues.loading import LoadedCatalog
from hifrac.catalogues.terms import ABSENT, Constant, InputTerms, Term
from hifrac.errors import HifracError
from hifrac.tables import units
from hifrac.tables.arrow import field_metadata
from hifrac.tables.source import open_catalog


def read_line_column(
    loaded: LoadedCatalog, given: str, unit: str, option: str, columns: Mapping[str, str] | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """The measurements in `unit`, and the upper limits that are marked. NaN for any that is not positive.

    `given` is a column's name, which may be followed by its unit, as in `--column`. `option` precedes it.
    With the user's choices of `columns`, flag columns mark limits too, and not only `<`.
    """
    given, declared = _name_and_unit(loaded.header, given)
    name, index = loaded.header.named_by_user(given, f"In the HI catalogue, {option}{given}")
    chosen = {key: theirs for key, theirs in (columns or {}).items() if key in FLAG_INPUTS}
    flags = {
        key: loaded.header.named_by_user(theirs.partition("==")[0], option)[0]
        for key, theirs in chosen.items()
        if theirs
    }
    senses = () if columns is None else (Sense.LIMIT, Sense.DETECTED)
    wanted = name, f"l_{name}", *flags.values()
    rows = loaded.select([n for n in loaded.header.names if n in wanted or subject_and_sense(n, name)[1] in senses])
    declared = declared or _stated_unit(loaded, name, unit)
    factor = 1.0 if units.is_blank(declared) else units.conversion_factor(declared, unit)
    if factor is None:
        raise HifracError(
            f"The HI catalogue's {name} is in {declared}, and should be in {unit}. "
            f"If that is not its unit, declare another, as in {option}'{name} [{unit}]'."
        )

    header = Header(rows.schema)
    chosen_flags: InputTerms = {
        key: flag_named_by_user(header, key, theirs, option) if theirs else ABSENT for key, theirs in chosen.items()
    }
    # A flux's limits are marked just as a mass's are.
    terms, stops = separate_limits(
        header,
        {"log_mhi": header.cells(name, index) * factor},
        chosen_flags | {"log_mhi_limit": Constant(math.nan)},
        follows_conventions=False,
    )

    def positive(term: Term) -> np.ndarray:
        values = term.evaluate(rows, {}) if term else np.full(loaded.n_rows, np.nan)
        return np.where(np.isfinite(values) & (values > 0), values, np.nan)

    with open_catalog(rows) as source:
        if problem := first_to_hold(stops, source):
            raise in_hi_catalog(HifracError(problem))
    return positive(terms["log_mhi"]), positive(terms["log_mhi_limit"])


def in_hi_catalog(error: HifracError) -> HifracError:
    """The column reader's message, with the option that applies to an HI catalogue."""
    return HifracError("In the HI catalogue: " + str(error).replace("`columns=", "`hi_columns="))


def has_line_column(header: Header, name: str) -> bool:
    return len(header.called(_name_and_unit(header, name)[0])) == 1 or name in header.names


def _name_and_unit(header: Header, given: str) -> tuple[str, str]:
    """The unit is the one that `given` declares. A column is also found without the unit in its own name."""
    if given in header.names or header.called(given):
        return given, ""
    stem, unit = units.split_brackets(given)
    splits = {name: units.split_brackets(name) for name in header.names}
    fuller = [name for name, (own, own_unit) in splits.items() if own_unit and simplified(own) == simplified(stem)]
    return (fuller[0] if len(fuller) == 1 and not header.called(stem) else stem), unit


def _stated_unit(loaded: LoadedCatalog, name: str, unit: str) -> str:
    """`Header` looks for no unit of line flux in a name, and would take `S_mJy_kms` to be in km/s."""
    if not units.is_blank(field_metadata(loaded.schema.field(name), "unit")):
        return loaded.header.unit(name)
    plain = units.line_flux_in(name) if unit == units.LINE_FLUX else loaded.header.unit(name)
    return units.split_brackets(name)[1] or plain
