"""What a census's weights mean. They are densities only where the user, or their column, says so."""

import math
import re
from typing import NamedTuple

import numpy as np

from hifrac.catalogues.choices import their_column
from hifrac.catalogues.header import simplified
from hifrac.catalogues.loading import LoadedCatalog
from hifrac.errors import HifracError
from hifrac.tables.numbers import numbers_or_nan
from hifrac.totals.vmax import Volumes

# No survey finds ten galaxies in a cubic megaparsec.
MOST_PER_MPC3 = 10.0
_PER_MPC3 = re.compile(r"(?i)(1 ?/ ?mpc\W*3|mpc\W*-3)\W*")


class Weights(NamedTuple):
    """`values` is NaN where a row has none. A `density` is any weighted total that has a scale."""

    values: np.ndarray | None
    per_mpc3: bool
    density: bool
    volumes: Volumes | None = None
    is_sampled: bool = False  # 1/Vmax: the galaxies stand for others, so a density has the error of counting them

    @property
    def vmax_mpc3(self) -> np.ndarray | None:
        return None if self.volumes is None else self.volumes.vmax_mpc3


NO_WEIGHTS = Weights(None, False, False)


def read_weights(loaded: LoadedCatalog, column: str | None, volume: float | None, per_mpc3: bool) -> Weights:
    if per_mpc3 and (column is None or volume is not None):
        raise HifracError("--per-mpc3 says that --weights are 1/Vmax. Give it with --weights, and without --volume.")
    if column is None:
        return NO_WEIGHTS if volume is None else Weights(np.broadcast_to(1 / volume, loaded.n_rows), True, True)
    values = numbers_or_nan(loaded.column(column, "--weights"))
    values = np.where(values >= 0, values, np.nan)
    if not (values > 0).any():
        raise HifracError(f"--weights: the column {column} holds no positive number.")
    total, name = float(np.nansum(values)), their_column(loaded.header, column, "--weights")[0]
    in_unit = bool(_PER_MPC3.fullmatch(loaded.header.unit(name)))
    if volume is not None:
        if in_unit:
            raise HifracError(f"--weights: {name} is per cubic megaparsec already, so leave out --volume.")
        return Weights(values / volume, True, True)
    # Shares of a whole give means, and no total.
    normalised = math.isclose(total, 1, rel_tol=0.02)
    if not (per_mpc3 or in_unit or ("vmax" in simplified(name) and not normalised)):
        return Weights(values, False, not normalised)
    if total > MOST_PER_MPC3:
        raise HifracError(
            f"--weights: {name} sums to {total:.3g}, and no survey has over {MOST_PER_MPC3:g} galaxies a cubic "
            "megaparsec. If it holds Vmax, give 1/Vmax in Mpc^-3. If it holds V/Vmax, give that V with --volume."
        )
    return Weights(values, True, True, is_sampled=True)


def with_volumes(given: Weights, volumes: Volumes) -> Weights:
    """1/Vmax, times any weights of the user's, such as for targets that got no redshift."""
    if given.per_mpc3 or (given.values is not None and not given.density):
        raise HifracError(
            "With --magnitude-limit, --weights multiply 1/Vmax, so they cannot be per volume, or shares that sum to 1."
        )
    return Weights(
        (1 if given.values is None else given.values) / volumes.vmax_mpc3, True, True, volumes, is_sampled=True
    )
