"""Derive the table of strips in `hifrac.surveys.alfalfa` from the grid list and α.100.

Cubes overhang the sky that was scanned, and drifts end raggedly, where the noise rises. So each
strip runs only between its outermost sources of ordinary noise, and never beyond its cubes.
"""

import numpy as np

from hifrac.surveys.alfalfa import SEASON_BORDER_DEG, Strip, read_sources, unwrapped_ra
from hifrac.surveys.downloads import fetch

HALF_SPACING_DEG = 1.0
# Nearer the border of a strip, a source may belong to a neighbour's cube.
CORE_HALF_HEIGHT_DEG = 0.8
ORDINARY_NOISE = 1.3


def derive_strips() -> dict[int, tuple[Strip, Strip]]:
    names = fetch("alfalfa/gridlist_july2025.txt").read_text().split()
    cube_ra = unwrapped_ra(np.array([15 * int(name[:2]) + int(name[2:4]) / 4 for name in names]))
    cube_dec = np.array([int(name[4:]) for name in names])
    sources = read_sources()
    source_ra = unwrapped_ra(sources.ra)

    def strip(dec: int, spring: bool) -> Strip:
        cubes = cube_ra[(cube_dec == dec) & ((cube_ra > SEASON_BORDER_DEG) == spring)]
        rows = (abs(sources.dec - dec) < CORE_HALF_HEIGHT_DEG) & ((source_ra > SEASON_BORDER_DEG) == spring)
        rms = float(np.median(sources.rms_mjy[rows]))
        seen = source_ra[rows & (sources.rms_mjy < ORDINARY_NOISE * rms)]
        west = max(seen.min(), cubes.min() - HALF_SPACING_DEG)
        east = min(seen.max(), cubes.max() + HALF_SPACING_DEG)
        return round(float(west), 1), round(float(east), 1), round(rms, 2)

    return {dec: (strip(dec, False), strip(dec, True)) for dec in range(1, 36, 2)}


if __name__ == "__main__":
    for dec, strips in derive_strips().items():
        print(f"    {dec}: {strips},")
