"""Complete galaxies, degraded into what users bring: few columns, declared errors and the odd gross mistake."""

from collections.abc import Sequence

import numpy as np

from hifrac.galaxies.bands import COLOURS
from hifrac.galaxies.features import ENVIRONMENT, FEATURES, SCALE_FEATURES

_BANDS = tuple(dict.fromkeys(band for colour in COLOURS.values() for band in (colour.blue, colour.red)))
# The rest-frame bands that catalogues come with, and each set's share. The remaining rows get bands at random.
BAND_SETS = {"": 0.05, "r": 0.06, "g r": 0.12, "g i": 0.06, "u r": 0.04, "nuv r": 0.08, "g r i": 0.04, "g r z": 0.04,
             "g r i z": 0.05, "u g r": 0.02, "u g r i": 0.02, "u g r i z": 0.19, "nuv u g r i z": 0.16}  # fmt: skip
NOISY_SHARE = 0.3
# The range of declared errors, log-uniform.
MAGNITUDE_ERRORS = (0.015, 0.7)


def which_known(names: Sequence[str], n_rows: int, rng: np.random.Generator) -> np.ndarray:
    """A pattern of gaps for each row, shaped (features, rows), with at least a luminosity or a mass."""

    def chance(share: float) -> np.ndarray:
        return rng.random(n_rows) < share

    sets = np.array([[band in text.split() for band in _BANDS] for text in BAND_SETS])
    chosen = np.searchsorted(np.cumsum(list(BAND_SETS.values())), rng.random(n_rows))
    at_random = chosen == len(sets)
    bands = dict(zip(_BANDS, sets[chosen % len(sets)].T, strict=True))
    known = {name: np.where(at_random, chance(0.5), bands[c.blue] & bands[c.red]) for name, c in COLOURS.items()}
    known["absmag_r"] = np.any(list(bands.values()), axis=0) & chance(0.9)
    known["log_mstar"] = chance(0.5) | ~known["absmag_r"]
    for name, feature in FEATURES.items():
        if feature.share is not None and feature.share_beside:
            other, share = feature.share_beside
            known[name] = np.where(known[other], chance(share), chance(feature.share))
        elif feature.share is not None:
            known[name] = chance(feature.share)
    return np.array([known[name] for name in names])


def declared_noise(names: Sequence[str], n_rows: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Noise and its declared size, each (features, rows). Colours that share a band share its noise."""
    noisy = rng.random(n_rows) < NOISY_SHARE

    def log_uniform(low: float, high: float) -> np.ndarray:
        return np.exp(rng.uniform(np.log(low), np.log(high), n_rows))

    depth = np.where(noisy, log_uniform(*MAGNITUDE_ERRORS), 0)
    band_errors = {band: depth * np.where(rng.random(n_rows) < 0.7, 1, log_uniform(0.2, 4)) for band in _BANDS}
    band_noise = {band: error * rng.standard_normal(n_rows) for band, error in band_errors.items()}
    pairs = {"absmag_r": (band_noise["r"], band_errors["r"])}
    for name, colour in COLOURS.items():
        blue, red = colour.blue, colour.red
        pairs[name] = band_noise[blue] - band_noise[red], np.hypot(band_errors[blue], band_errors[red])
    for name, feature in FEATURES.items():
        if largest := feature.largest_error:
            error = np.where(noisy & (rng.random(n_rows) < 0.4), log_uniform(largest / 15, largest), 0)
            pairs[name] = error * rng.standard_normal(n_rows), error
    noise, errors = np.array([pairs[name] for name in names], np.float32).swapaxes(0, 1)
    return noise, errors


def scrambled(scaled: np.ndarray, known: np.ndarray, names: Sequence[str], rng: np.random.Generator) -> np.ndarray:
    """Standardised features (features, rows) with gross errors in one or more of those that are known.

    A row's only measure of scale is spared, since nothing could show it to be wrong. So is its environment, which is
    ours and not the table's.
    """
    is_scale = np.isin(names, SCALE_FEATURES)[:, None]
    open_to_error = known & ~(is_scale & ((known & is_scale).sum(axis=0) < 2)) & ~np.isin(names, ENVIRONMENT)[:, None]
    priority = np.where(open_to_error, rng.random(scaled.shape), 0)
    wrong = open_to_error & ((priority == priority.max(axis=0)) | (priority > rng.uniform(0.3, 1.7, len(priority.T))))
    spread = np.exp(rng.uniform(np.log(0.7), np.log(6), scaled.shape[1]))
    return scaled + np.where(wrong, spread * rng.standard_normal(scaled.shape), 0).astype(np.float32)
