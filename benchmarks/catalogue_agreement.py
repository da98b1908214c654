"""Do two catalogues of the same galaxies give the same HI masses? `python -m benchmarks.catalogue_agreement`

Only galaxies in the strips of sky that set no aperture are compared. A catalogue with more columns knows more, and
large galaxies are gas-rich for their colour, so each pair is compared with all its columns and with like ones only.
A median that rests on the gas-poor prior can move by dex for a small change in chance, so those galaxies come apart.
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
from hifrac.surveys.photometric import CATALOGUES, SAME_GALAXY_ARCSEC, is_held_out, read

PAIRS = {
    "SGA − SDSS": ("sga", ("sdss",)),
    "SGA − RESOLVE": ("sga", ("resolve",)),
    "HyperLeda − NSA": ("hyperleda", ("nsa",)),
    "DustPedia − NSA": ("dustpedia", ("nsa",)),
    "NSA − SDSS": ("nsa", ("sdss",)),
    "RESOLVE − SDSS": ("resolve", ("sdss",)),
}
KINDS = {
    "ultraviolet": ("mag_fuv", "mag_nuv", "nuv_r"),
    "u": ("mag_u", "u_r"),
    "radius": ("r50",),
    **{start: (start,) for start in ("r90", "d25", "t_type", "axis_ratio", "log_mstar", "log_sfr")},
}


class Agreement(NamedTuple):
    """For each shared galaxy, in dex: the difference of its two medians, and their 68% half-widths in quadrature."""

    difference: np.ndarray
    implied: np.ndarray
    is_gas_poor: np.ndarray  # 1 where either is below the limits


def _place(columns: dict[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return columns["ra"], columns["dec"], columns.get("redshift", np.nan * columns["ra"]) * LIGHT_SPEED_KMS


def _alike(ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray]) -> list[dict[str, np.ndarray]]:
    """Each without the KINDS of column that the other lacks."""

    def kinds(columns: dict[str, np.ndarray]) -> set[str]:
        return {kind for kind, starts in KINDS.items() if any(key.startswith(starts) for key in columns)}

    unshared = tuple(start for kind in kinds(ours) ^ kinds(theirs) for start in KINDS[kind])
    return [{key: values for key, values in one.items() if not key.startswith(unshared)} for one in (ours, theirs)]


def _compared(ours: dict[str, np.ndarray], theirs: dict[str, np.ndarray], is_alike: bool) -> np.ndarray:
    ours, theirs = _alike(ours, theirs) if is_alike else (ours, theirs)
    partner = same_galaxies(_place(ours), _place(theirs), radius_arcsec=SAME_GALAXY_ARCSEC)
    rows = np.flatnonzero((partner != NO_MATCH) & is_held_out(ours["ra"]))
    if not len(rows):
        return np.empty((3, 0))
    ours, theirs = {key: v[rows] for key, v in ours.items()}, {key: v[partner[rows]] for key, v in theirs.items()}
    # Both at one distance, taken as exact, so that only the photometry differs.
    distance = {
        "distance_mpc": derive(to_measurements(theirs)).distance_mpc.astype(float),
        "distance_mpc_err": np.zeros(len(rows)),
    }
    first, second = (hifrac.load().forecast(one | distance) for one in (ours, theirs))
    low, median, high = np.stack([one.mixture.ppf([[0.16], [0.5], [0.84]]) for one in (first, second)], axis=1)
    is_gas_poor = Flag.BELOW_LIMITS.within(first.flags | second.flags)
    return np.array([median[0] - median[1], np.hypot(*(high - low) / 2), is_gas_poor])


def agreement(first: str, others: tuple[str, ...], is_alike: bool = True) -> Agreement:
    files = [name for other in others for name in CATALOGUES[other]]
    found = np.hstack(
        [
            _compared(to_inputs(read(one)), to_inputs(read(other)), is_alike)
            for one in CATALOGUES[first]
            for other in files
        ]
    )
    return Agreement(*found[:, np.isfinite(found[0])])


def main() -> None:
    rows = []
    for title, pair in PAIRS.items():
        for is_alike in (True, False):
            difference, implied, is_gas_poor = agreement(*pair, is_alike)
            means = (
                f"{d.mean():+.2f} ± {d.std() / np.sqrt(len(d)):.2f}" for d in (difference[is_gas_poor == 0], difference)
            )
            within = f"{np.mean(abs(difference) < implied):.0%}"
            rows.append([title * is_alike, "like" if is_alike else "all", f"{len(difference):,}", *means, within])
    show("Medians, in dex", ["Catalogues", "Columns", "Galaxies", "Above the limits", "All", "Within"], rows)


if __name__ == "__main__":
    main()
