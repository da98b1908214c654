"""Photometric gas fractions: the paper's eqs. 10 and 11 refitted, and Zhang et al. (2009) as published."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hifrac.fitting.linear import fit_linear
from hifrac.models.mixture import Mixture
from hifrac.paper.config import Config
from hifrac.paper.sample.columns import COLOUR, PROXY, STELLAR_MASS
from hifrac.paper.sample.galaxies import FEWEST_ROWS, PaperSample
from hifrac.surveys.public import PUBLIC_SURVEYS
from hifrac.validation.scores import GalaxyScores, score_galaxies

# Durbala's catalogue has neither g−r nor a size, so there g−i and the proxy stand in for them.
DURBALA_TERMS = "g-i+proxy"
FORMS = {
    "resolve": {"pgf-eq10": ("g−r", "μ_i"), "pgf-eq11": ("g−r", "log μ*", "log M*")},
    DURBALA_TERMS: {"pgf-eq10": (COLOUR, PROXY), "pgf-eq11": (COLOUR, PROXY, STELLAR_MASS)},
}


class Relation(NamedTuple):
    """A relation's scores in log(G/S) on one split. `rows` are that split's rows of its sample."""

    model: str
    inputs: str
    split: str
    formula: str
    rows: np.ndarray
    scores: GalaxyScores


def resolve_sample(config: Config) -> PaperSample:
    """RESOLVE's unconfused detections that have every term, split by the same rules as the paper's galaxies."""
    survey = PUBLIC_SURVEYS["resolve"].load()
    galaxies, given = survey.galaxies, survey.columns
    g_r, g_i, absmag_r = (galaxies.features[name] for name in ("g_r", "g_i", "absmag_r"))
    mag_i = absmag_r + g_r - g_i + 5 * np.log10(galaxies.distance_mpc) + 25
    columns = {
        "g−r": g_r,
        "μ_i": surface_brightness(mag_i, given["r50_arcsec"]),
        "log μ*": galaxies.log_mstar - np.log10(2 * np.pi * galaxies.r50_kpc**2),
        "log M*": galaxies.log_mstar,
        "log_gs": galaxies.log_mhi - galaxies.log_mstar,
        "RAdeg": galaxies.ra,
        "DEdeg": galaxies.dec,
    }
    usable = survey.scored & np.isfinite(list(columns.values())).all(axis=0)
    return PaperSample.build({name: values[usable] for name, values in columns.items()}, config)


def _held_out(sample: PaperSample) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    """Each split with the training rows that go with it."""
    for holdout, splits in {"test": ("validation", "test"), "sky": ("sky",)}.items():
        rows = sample.rows(holdout)
        if len(rows["training"]) >= FEWEST_ROWS:
            yield from ((split, rows["training"], rows[split]) for split in splits if len(rows[split]))


def _refits(sample: PaperSample, log_gs: np.ndarray, inputs: str) -> Iterator[Relation]:
    for model, names in FORMS[inputs].items():
        for split, training, rows in _held_out(sample):
            terms = np.column_stack([sample.filled(name, split) for name in names])
            plane = fit_linear(terms[training], log_gs[training])
            slopes = " ".join(f"{slope:+.3f} ({name})" for slope, name in zip(plane.slopes, names, strict=True))
            scores = score_galaxies(plane.predict(terms[rows]), log_gs[rows])
            yield Relation(model, inputs, split, f"{plane.intercept:.3f} {slopes}", rows, scores)


def gas_fraction_relations(sample: PaperSample, config: Config) -> list[Relation]:
    local = resolve_sample(config)
    log_gs, published = local.columns["log_gs"], zhang_2009(local.columns["g−r"], local.columns["μ_i"])
    zhang = [
        Relation("zhang2009", "resolve", split, "as published", rows, score_galaxies(published[rows], log_gs[rows]))
        for split, _, rows in _held_out(local)
    ]
    return [*_refits(local, log_gs, "resolve"), *zhang, *_refits(sample, sample.log_gs, DURBALA_TERMS)]


def surface_brightness(magnitude: np.ndarray, r50_arcsec: np.ndarray) -> np.ndarray:
    """The mean surface brightness inside the half-light radius, in mag/arcsec²."""
    return magnitude + 2.5 * np.log10(2 * np.pi * r50_arcsec**2)


def zhang_2009(g_r: np.ndarray, mu_i: np.ndarray) -> Mixture:
    """log10(M_HI/M*) as Zhang et al. (2009) published it, with their scatter of 0.31 dex."""
    return Mixture.gaussian(-1.73238 * g_r + 0.215182 * mu_i - 4.08451, 0.31)
