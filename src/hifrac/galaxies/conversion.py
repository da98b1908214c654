"""The linear map from what a row observed to its rest-frame luminosity and colours, by Gaussian conditioning.

It depends only on the row's filters, aperture, gaps and step in redshift. Arrays here run over such groups of rows.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from hifrac.galaxies.bands import BANDS, COLOURS
from hifrac.galaxies.filters import APERTURES, SYSTEMS
from hifrac.galaxies.observations import MAGNITUDE_KINDS, Observable
from hifrac.galaxies.spectra import G_R, MASS_DEX_PER_MAG, REST_FRAME, Spectra

U_R = REST_FRAME.index("u_r")
MOST_REMEMBERED_GROUPS, GROUPS_AT_ONCE = 200, 512
BRIGHTNESS_VARIANCE = 1e6  # mag², for a flat prior
# A colour is handed on if the row leaves less than this share of the variance that the colours before it leave.
FIRST_COLOUR_SHARE, FURTHER_COLOUR_SHARE = 0.8, 0.4
SMALLEST_DETAIL_MAG = 0.012
# At one g−r, catalogues' u−r differ from SDSS's by this much. So may a rest-frame u that other bands give.
U_TIE_MAG = 0.1
# Where several would do, the models know g−r best.
_HANDICAPS = np.array([0.3 if name == "g_r" else 1 for name in COLOURS])
# Below this share of a colour's usual error, a conversion adds nothing to the scatter that a model has learnt.
NEGLIGIBLE_SHARE, LUMINOSITY_ERROR_MAG = 0.7, 0.05
_USUAL_MAG = np.array([LUMINOSITY_ERROR_MAG, *(c.usual_error for c in COLOURS.values())])
# With no colour, only the luminosity can be off.
COLOURLESS_APERTURE_SHARE = 0.4


class Groups(NamedTuple):
    """Places in SYSTEMS, APERTURES and REDSHIFT_KNOTS, and which observables each group has."""

    system: np.ndarray
    aperture: np.ndarray
    knot: np.ndarray  # the one below its rows
    known: np.ndarray  # (groups, observables)


class Conversion(NamedTuple):
    """`gains` is (groups, 2 knots, quantities + 1, observables + 1), and its last column is a constant.

    The quantities are REST_FRAME's, with NaN for those not measured, and then the best estimate of g−r.
    """

    gains: np.ndarray
    errors: np.ndarray  # (groups, quantities): what the filters leave unknown
    is_apparent: np.ndarray  # where the luminosity still needs the distance modulus
    absmag_per_g_r: np.ndarray  # where no colour is known, how the luminosity depends on it; else 0
    dex_per_ebv: np.ndarray
    aperture_error_dex: np.ndarray


def _used(observables: Sequence[Observable], known: np.ndarray) -> np.ndarray:
    """A colour wins over its magnitudes, and apparent colours over those of absolute or total magnitudes."""
    used, kinds = known.copy(), np.array([seen.kind for seen in observables])
    magnitudes = {seen.band: index for index, seen in enumerate(observables) if seen.kind == "mag"}
    for index, seen in enumerate(observables):
        if seen.kind == "colour" and seen.band in magnitudes and seen.minus in magnitudes:
            near, far = sorted((seen.band, seen.minus), key=lambda band: BANDS[band].distance_from_r)
            used[:, magnitudes[far]] &= ~(known[:, index] & known[:, magnitudes[near]])
    has_colour = known[:, kinds == "colour"].any(axis=1) | (known[:, kinds == "mag"].sum(axis=1) > 1)
    for kind in MAGNITUDE_KINDS[:2]:
        used[:, kinds == kind] &= (known[:, kinds == kind].cumsum(axis=1) == 1) | ~has_colour[:, None]
    return used


def _responses(spectra: Spectra, observables: Sequence[Observable], groups: Groups) -> tuple[np.ndarray, np.ndarray]:
    """Each observable's mean and loadings, (groups, 2 knots, observables, 1 + coefficients), and its extinction."""
    knots, n_terms = groups.knot[:, None] + np.arange(2), spectra.features.shape[-1]
    responses, per_ebv = np.zeros((*knots.shape, len(observables), n_terms)), np.zeros(groups.known.shape)
    for system in np.unique(groups.system):
        filters, rows = [*SYSTEMS.values()][system], groups.system == system
        for index, seen in enumerate(observables):
            for band, sign in [(seen.band, 1), (seen.minus, -1)][: 1 + bool(seen.minus)]:
                table = spectra.magnitudes[filters[band].curve]
                responses[rows, :, index] += sign * (table[0] if seen.kind == "absmag" else table[knots[rows]])
                responses[rows, :, index, 0] -= sign * filters[band].ab_offset_mag
            per_ebv[rows, index] = filters[seen.band].extinction_per_ebv if seen.kind in ("mag", "total_mag") else 0
    return responses, per_ebv


def _measured_colours(prior: np.ndarray, left: np.ndarray, most: np.ndarray) -> np.ndarray:
    """Which colours, `most` at most, each group measures, given their covariance and the variances `left` in each.

    A network takes its colours as separate evidence, so one that only follows from the others must stay a gap.
    """
    chosen, each, is_sharp = np.zeros(left.shape, bool), np.arange(len(left)), left < _USUAL_MAG[1:] ** 2
    prior = np.repeat([prior + SMALLEST_DETAIL_MAG**2 * np.eye(len(prior))], len(left), axis=0)
    for step in range(min(left.shape[1], most.max())):
        shares = np.where(chosen, np.inf, left / np.maximum(prior.diagonal(axis1=1, axis2=2), 1e-12))
        is_open = (shares < (FURTHER_COLOUR_SHARE if step else FIRST_COLOUR_SHARE)) | (is_sharp & ~chosen)
        best = np.where(is_open, shares * _HANDICAPS, np.inf).argmin(axis=1)
        is_told = (step < most) & is_open[each, best]
        chosen[each, best] |= is_told
        told = np.where(is_told[:, None], prior[each, best], 0) / np.sqrt(prior[each, best, best].clip(1e-12))[:, None]
        prior -= told[:, :, None] * told[:, None]
    return chosen


def _conversion(spectra: Spectra, observables: Sequence[Observable], groups: Groups, frame_knot: int) -> Conversion:
    used, (responses, per_ebv) = _used(observables, groups.known), _responses(spectra, observables, groups)
    wanted, each = spectra.features[np.minimum(groups.knot[:, None] + np.arange(2), frame_knot)], np.arange(len(used))
    # Each kind of magnitude has a free zero point, and the first kind that a row has gives its luminosity.
    of_kind = used[..., None] & np.array([[seen.kind == kind for kind in MAGNITUDE_KINDS] for seen in observables])
    has_kind = of_kind.any(axis=1)
    has_luminosity, kind = has_kind.any(axis=1), has_kind.argmax(axis=1)
    loadings = np.where(used[:, None, :, None], responses[..., 1:], 0)
    noise = [BANDS[seen.band].usual_error ** 2 + (BANDS[seen.minus].usual_error ** 2 if seen.minus else 0)
             for seen in observables]  # fmt: skip
    covariance = loadings @ loadings.mT + np.diag(noise) + BRIGHTNESS_VARIANCE * (of_kind @ of_kind.mT)[:, None]
    cross = wanted[..., 1:] @ loadings.mT
    cross[:, :, 0] += BRIGHTNESS_VARIANCE * of_kind[each, :, kind][:, None]
    gains = np.linalg.solve(covariance, cross.mT).mT
    misses = gains @ loadings - wanted[..., 1:]
    left = ((misses**2).sum(axis=-1) + gains**2 @ noise).mean(axis=1)
    offsets = -(gains @ responses[..., :1])
    maps = np.concatenate([gains, offsets + wanted[..., :1]], axis=-1)

    colours = spectra.features[0, 1:, 1:]
    prior, n_colours = colours @ colours.T, used.sum(axis=1) - has_kind.sum(axis=1)
    is_measured = np.column_stack([has_luminosity, _measured_colours(prior, left[:, 1:], n_colours)])
    # The network applies its own prior, so each colour is handed on as a measurement, without ours.
    trust = np.where(is_measured, np.column_stack([np.ones(len(used)), 1 - left[:, 1:] / prior.diagonal()]), 1)
    measurements = np.concatenate([gains, offsets], axis=-1) / trust[:, None, :, None]
    measurements[..., -1] += wanted[..., 0]

    has_colour = is_measured[:, 1:].any(axis=1)
    apertures = [spectra.apertures[APERTURES[index]] for index in groups.aperture]
    shift, slope = (np.array([getattr(one, part) for one in apertures]) for part in ("shift", "slope"))
    is_u = np.array([seen.band == "u" for seen in observables])
    tie = np.zeros(left.shape)
    tie[:, U_R] = U_TIE_MAG * (1 - gains[:, :, U_R] @ is_u).mean(axis=1).clip(0, 1)
    unknown = left / trust + tie**2
    maps = np.concatenate([measurements, maps[:, :, G_R, None]], axis=2)
    maps += np.column_stack([slope, slope[:, G_R]])[:, None, :, None] * maps[:, :, -1:]
    maps[..., -1] += np.column_stack([shift, shift[:, G_R]])[:, None]
    maps[..., -1] += np.where(np.column_stack([is_measured, has_colour]), 0, np.nan)[:, None]

    with_g_r = (misses[:, :, 0] * misses[:, :, G_R]).sum(axis=-1).mean(axis=1)
    return Conversion(
        maps,
        np.where(is_measured & (unknown > (NEGLIGIBLE_SHARE * _USUAL_MAG) ** 2), np.sqrt(unknown), 0).astype(
            np.float32
        ),
        kind > 0,
        np.where(has_colour | ~has_luminosity, 0, with_g_r / left[:, G_R]),
        abs((MASS_DEX_PER_MAG @ gains[:, 0] * per_ebv).sum(axis=1)),
        np.where(has_colour, 1, COLOURLESS_APERTURE_SHARE) * [one.error_dex for one in apertures],
    )


@lru_cache(maxsize=32)
def _remembered(spectra: Spectra, observables: tuple[Observable, ...], groups: tuple, frame_knot: int) -> Conversion:
    system, aperture, knot, known = map(np.array, groups)
    return _conversion(spectra, observables, Groups(system, aperture, knot, known.reshape(len(knot), -1)), frame_knot)


def conversion(spectra: Spectra, observables: Sequence[Observable], groups: Groups, frame_knot: int) -> Conversion:
    """Quantities are for each galaxy as seen from its own knot or from `frame_knot`, whichever is lower."""
    if len(groups.knot) > MOST_REMEMBERED_GROUPS:
        starts = range(0, len(groups.knot), GROUPS_AT_ONCE)
        parts = (Groups(*(part[start : start + GROUPS_AT_ONCE] for part in groups)) for start in starts)
        each = (_conversion(spectra, observables, part, frame_knot) for part in parts)
        return Conversion(*map(np.concatenate, zip(*each, strict=True)))
    # One chunk of a catalogue after another has the same groups.
    return _remembered(spectra, tuple(observables), tuple(tuple(part.ravel().tolist()) for part in groups), frame_knot)
