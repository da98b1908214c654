"""Why one galaxy gets its answer: the distribution as each input is added."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hifrac.catalogues.boundary import to_inputs, to_measurements
from hifrac.errors import HifracError
from hifrac.galaxies.bands import INPUT_COLOURS, NEAREST_TO_R
from hifrac.galaxies.features import ENVIRONMENT, derive
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.measurements import EXTRA_COLUMN_PREFIX, Measurements
from hifrac.models.mixture import Mixture
from hifrac.models.predictor import Predictor, forecast_galaxies
from hifrac.notebook import aligned, html_table

# What sets the scale, and then the rest, in the order in which catalogues tend to have them.
_ORDER = (
    *(f"{kind}_{band}" for kind in ("absmag", "total_mag", "mag") for band in NEAREST_TO_R),
    *INPUT_COLOURS,
    "log_mstar",
    *(f"{size}_{unit}" for size in ("r50", "r50_major", "r90", "d25") for unit in ("arcsec", "kpc")),
    *("axis_ratio", "t_type", "log_sfr"),
)


@dataclass(frozen=True)
class Explanation:
    """One galaxy's prediction, an input at a time. How much each one adds depends on those before it.

    Attributes
    ----------
    inputs : list of str
        What each step adds. The position and distance are known throughout.
    steps : Mixture
        The distribution of log10(M_HI/M☉) after each step.

    Examples
    --------
    >>> why = hifrac.load().explain({"redshift": 0.03, "mag_r": 16.4, "mag_g": 16.9})
    >>> bool(why.steps.std()[1] < why.steps.std()[0])
    True
    """

    inputs: list[str]
    steps: Mixture

    def _cells(self) -> list[list[str]]:
        low, median, high = self.steps.ppf([[0.16], [0.5], [0.84]])
        rows = [["Input added", "Median", "Change", "68% interval", "Width"]]
        for step, name in enumerate(self.inputs):
            change = f"{median[step] - median[step - 1]:+.2f}" if step else ""
            interval = f"{low[step]:.2f} to {high[step]:.2f}"
            rows.append([name, f"{median[step]:.2f}", change, interval, f"{high[step] - low[step]:.2f}"])
        return rows

    def __repr__(self) -> str:
        return aligned(self._cells())

    def _repr_html_(self) -> str:
        return html_table(self._cells())

    def plot(self, ax: Any = None) -> Any:
        """Draw each step's distribution, on `ax` or on matplotlib's current axes."""
        ax = self.steps.plot(ax, label=[self.inputs[0], *(f"+ {name}" for name in self.inputs[1:])])
        ax.legend()
        return ax


def explained(model: Predictor, galaxy: Measurements) -> Explanation:
    if len(galaxy) != 1:
        raise HifracError(f"explain takes one galaxy, such as table[0], and this has {len(galaxy):,} rows.")
    # The steps are labelled with the names that the user knows the inputs by.
    inputs = to_inputs(galaxy)
    wanted = (*_ORDER, *(EXTRA_COLUMN_PREFIX + name for name in model.raw_columns))
    names = [name for name in wanted if name in inputs and np.isfinite(inputs[name][0])]
    # A last step adds the surroundings.
    step = np.arange(len(names) + 1)
    columns = {name: np.repeat(values, len(step)) for name, values in inputs.items()}
    columns |= {name: np.where(step >= first, columns[name], np.nan) for first, name in enumerate(names)}
    galaxies = derive(to_measurements(columns))
    environment = np.where(step == len(names), galaxies.feature_arrays([ENVIRONMENT])[0][0], np.nan)
    forecast = forecast_galaxies(model, replace(galaxies, features=galaxies.features | {ENVIRONMENT: environment}))
    shown = np.isfinite(forecast.mixture.mean())
    if not shown[-1]:
        reasons = (flag.meaning for flag in Flag if flag.bars and flag.within(forecast.flags[-1]))
        raise HifracError(f"This galaxy has no result: {'; '.join(reasons)}.")
    shown[-1] = np.isfinite(environment[-1]) and ENVIRONMENT in model.features
    # An input that gives no result by itself is named with the next.
    labels, ends = [name.removeprefix(EXTRA_COLUMN_PREFIX) for name in (*names, ENVIRONMENT)], np.flatnonzero(shown) + 1
    added = [", ".join(labels[start:end]) for start, end in zip([0, *ends], ends, strict=False)]
    return Explanation(added, forecast.mixture[shown])
