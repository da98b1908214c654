"""Do two catalogues of the same galaxies give the same HI masses? `python -m benchmarks.catalogue_agreement`

Only galaxies in the strips of sky that set no aperture are compared. A catalogue with more columns knows more, and
large galaxies are gas-rich for their colour, so each pair is compared with all its columns and with like ones only.
A median that rests on the gas-poor prior can move by dex for a small change in chance, so those are listed apart.
"""

from typing import NamedTuple

import numpy as np

import hifrac
from benchmarks.markdown import show
from benchmarks.shared_galaxies import same_galaxies
from hifrac.catalogues.boundary import to_inputs, to_measurements
from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.features import derive
from hifrac.galaxies.flags import Flag
from hifrac.sky.crossmatch import NO_MATCH
from hifrac.surveys.calibration_catalogues import APERTURE_FILES, SAME_GALAXY_ARCSEC, is_held_out, read_photometry

Inputs = dict[str, np.ndarray]

PAIRS = {
    "SGA − SDSS": ("sga", ("sdss",)),
    "SGA − RESOLVE": ("sga", ("resolve",)),
    "HyperLeda − NSA": ("hyperleda", ("nsa",)),
    "DustPedia − NSA": ("dustpedia", ("nsa",)),
    "NSA − SDSS": ("nsa", ("sdss",)),
    "RESOLVE − SDSS": ("resolve", ("sdss",)),
}
# Each kind of column, with the prefixes of its inputs' names.
KINDS = {
    "ultraviolet": ("mag_fuv", "mag_nuv", "nuv_r"),
    "u": ("mag_u", "u_r"),
    "radius": ("r50",),
    **{name: (name,) for name in ("r90", "d25", "t_type", "axis_ratio", "log_mstar", "log_sfr")},
}


class Agreement(NamedTuple):
    """For each shared galaxy, in dex: the difference of its two medians, and their 68% half-widths in quadrature."""

    difference: np.ndarray
    implied: np.ndarray
    is_gas_poor: np.ndarray  # 1 where either is below the limits


def _position_and_cz(inputs: Inputs) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    redshift = inputs.get("redshift", np.full(len(inputs["ra"]), np.nan))
    return inputs["ra"], inputs["dec"], redshift * LIGHT_SPEED_KMS


def _with_like_columns(first: Inputs, second: Inputs) -> list[Inputs]:
    """Return each catalogue without the KINDS of column that the other lacks."""

    def kinds(inputs: Inputs) -> set[str]:
        return {kind for kind, prefixes in KINDS.items() if any(name.startswith(prefixes) for name in inputs)}

    unshared = tuple(prefix for kind in kinds(first) ^ kinds(second) for prefix in KINDS[kind])
    return [{name: inputs[name] for name in inputs if not name.startswith(unshared)} for inputs in (first, second)]


def _compared(first: Inputs, second: Inputs, like_columns: bool) -> np.ndarray:
    """Return the fields of `Agreement` for the held-out galaxies that two tables share, shaped (3, galaxies)."""
    if like_columns:
        first, second = _with_like_columns(first, second)
    partner = same_galaxies(_position_and_cz(first), _position_and_cz(second), radius_arcsec=SAME_GALAXY_ARCSEC)
    rows = np.flatnonzero((partner != NO_MATCH) & is_held_out(first["ra"]))
    if not len(rows):
        return np.empty((3, 0))
    first = {name: values[rows] for name, values in first.items()}
    second = {name: values[partner[rows]] for name, values in second.items()}
    # Both are put at one distance, taken as exact, so that only the photometry differs.
    distance = {
        "distance_mpc": derive(to_measurements(second)).distance_mpc.astype(float),
        "distance_mpc_err": np.zeros(len(rows)),
    }
    forecasts = [hifrac.load().forecast(inputs | distance) for inputs in (first, second)]
    low, median, high = np.stack([forecast.mixture.ppf([[0.16], [0.5], [0.84]]) for forecast in forecasts], axis=1)
    is_gas_poor = Flag.BELOW_LIMITS.is_set_in(forecasts[0].flags | forecasts[1].flags)
    return np.array([median[0] - median[1], np.hypot(*(high - low) / 2), is_gas_poor])


def agreement(catalogue: str, others: tuple[str, ...], like_columns: bool = True) -> Agreement:
    """Compare the predictions from every file of one catalogue with those from every file of the others."""
    other_files = [file for other in others for file in APERTURE_FILES[other]]
    compared = np.hstack(
        [
            _compared(to_inputs(read_photometry(file)), to_inputs(read_photometry(other_file)), like_columns)
            for file in APERTURE_FILES[catalogue]
            for other_file in other_files
        ]
    )
    return Agreement(*compared[:, np.isfinite(compared[0])])


def main() -> None:
    rows = []
    for title, pair in PAIRS.items():
        for like_columns in (True, False):
            difference, implied, is_gas_poor = agreement(*pair, like_columns)
            means = (
                f"{d.mean():+.2f} ± {d.std() / np.sqrt(len(d)):.2f}" for d in (difference[is_gas_poor == 0], difference)
            )
            within = f"{np.mean(abs(difference) < implied):.0%}"
            rows.append(
                [
                    title if like_columns else "",
                    "like" if like_columns else "all",
                    f"{len(difference):,}",
                    *means,
                    within,
                ]
            )
    show("Medians, in dex", ["Catalogues", "Columns", "Galaxies", "Above the limits", "All", "Within"], rows)


if __name__ == "__main__":
    main()
