from types import SimpleNamespace

import numpy as np
import pytest

from hifrac.fitting.sample import TrainingSample
from hifrac.models.likelihood import outcomes
from hifrac.validation.expected_mass import (
    CLASSICAL_BASES,
    CLASSICAL_FEATURES,
    CLASSICAL_JSON,
    VIRGO_SURVEY,
    ClassicalRelation,
    LinearRelation,
    fit_classical,
    shipped_classical_relation,
)

NAN = np.nan


def test_each_row_takes_the_best_basis_that_it_has_and_an_early_type_none():
    rows = {  # log D25, T, log R50, M_r, b/a
        "d25 type": (1.3, 5, 0.5, -20, 0.6),
        "d25": (1.3, NAN, NAN, NAN, NAN),
        "r50 luminosity axis_ratio type": (NAN, 5, 0.5, -20, 0.6),
        "r50 luminosity type": (NAN, 5, 0.5, -20, NAN),
        "luminosity": (NAN, NAN, NAN, -20, 0.6),
    }
    found = shipped_classical_relation().expected(
        np.transpose([*rows.values(), (1.3, -2, 0.5, -20, 0.6), (NAN, 5, 0.5, NAN, NAN)])
    )
    assert [CLASSICAL_BASES[code] for code in found.basis] == [*rows, "", ""]
    # A spiral 20 kpc across holds about 3e9 solar masses.
    np.testing.assert_allclose(found.log_mhi, [9.5] * 5 + [NAN] * 2, atol=0.1)
    assert found.scatter_dex[0] < found.scatter_dex[2] < found.scatter_dex[3] < found.scatter_dex[4]


def test_the_error_of_an_estimated_d25_reaches_the_mass_through_the_slope():
    """Galaxies that follow both relations exactly as stated scatter by √(0.3² + (2 × 0.2)²) = 0.5 dex."""
    shipped = shipped_classical_relation()
    relation = ClassicalRelation(
        log_mhi=dict.fromkeys(shipped.log_mhi, LinearRelation(7.0, [2.0], 0.3, 100)),
        log_d25_kpc=shipped.log_d25_kpc | {"luminosity": LinearRelation(-1.0, [-0.1], 0.2, 100)},
    )
    measured_and_estimated = np.transpose([(1.0, 5, NAN, NAN, NAN), (NAN, 5, NAN, -20, NAN)])
    expected = relation.expected(measured_and_estimated)
    assert expected.log_mhi == pytest.approx([9.0, 9.0])
    assert expected.scatter_dex == pytest.approx([0.3, 0.5])


def test_the_shipped_relation_is_written_back_unchanged():
    assert shipped_classical_relation().to_json() == CLASSICAL_JSON.read_text()


def test_the_fit_recovers_a_field_relation_through_limits_and_a_stripped_cluster():
    rng, n = np.random.default_rng(0), 6000
    absmag_r, log_r50 = rng.normal(-19, 1.5, n), rng.normal(0.3, 0.2, n)
    log_d25, t_type = -0.7 + 0.6 * log_r50 - 0.08 * absmag_r + rng.normal(0, 0.1, n), np.arange(n) % 6 * 2 - 1
    environment = 1.2 * (np.arange(n) % 5 == 0)  # Classes of one size compile once.
    log_mhi = rng.normal(7.2 + 1.7 * log_d25, 0.3) - environment - 2 * (t_type < 1)
    limit = rng.normal(8.7, 0.3, n)
    values = np.array([log_d25, t_type, log_r50, absmag_r, rng.random(n), environment])
    seen = outcomes(np.where(log_mhi > limit, log_mhi, NAN), threshold=limit)
    sample = TrainingSample((*CLASSICAL_FEATURES, "environment"), values, 0 * values, log_mhi, seen, np.zeros(n))
    refit = fit_classical(SimpleNamespace(population=lambda without: sample, galaxy_ids={VIRGO_SURVEY: []}))
    mass, size = refit.log_mhi["any spiral"], refit.log_d25_kpc["r50 luminosity"]
    assert (mass.at(1.0), mass.scatter_dex) == pytest.approx((8.9, 0.3), abs=0.02)
    assert mass.slopes == pytest.approx([1.7], abs=0.08)
    assert (*size.slopes, size.scatter_dex) == pytest.approx((0.6, -0.08, 0.1), abs=0.02)
