import numpy as np
import pytest

from hifrac.catalogues.boundary import to_inputs, to_measurements
from hifrac.errors import HifracError
from hifrac.galaxies.features import derive
from hifrac.galaxies.flags import Flag
from hifrac.galaxies.measurements import Measurements


def measurements(**inputs):
    arrays = np.broadcast_arrays(*(np.atleast_1d(np.array(value, float)) for value in inputs.values()))
    return to_measurements({name: values.copy() for name, values in zip(inputs, arrays, strict=True)})


def is_flagged(rows):
    return Flag.BAD_VALUE.is_set_in(derive(rows).flags).tolist()


def test_unreadable_and_impossible_values_become_unknown_and_flag_their_rows():
    rows = measurements(redshift=0.03, mag_r=[16, np.inf, 99, np.nan, 16], **{"column:x": [1, 1, 1, 1, np.inf]})
    np.testing.assert_equal(rows.magnitudes["r"].value, [16, np.nan, np.nan, np.nan, 16])
    assert not any(np.isinf(values).any() for values in rows.arrays().values())
    assert is_flagged(rows) == [False, True, True, False, True]


def test_a_bad_hi_cell_flags_its_row_only_while_the_hi_is_in_use():
    rows = measurements(log_mstar=9, log_mhi=[np.inf, np.nan, np.nan], log_mhi_limit=[8, 8, 99])
    assert rows.hi.has_bad_mass.tolist() == [True, False, False]
    assert is_flagged(rows) == [True, False, True]
    assert is_flagged(rows.without_hi()) == [False] * 3


def test_a_single_precision_value_at_the_edge_of_its_range_is_possible():
    assert not measurements(axis_ratio=np.float32(0.01)).has_bad_value.any()


def test_a_star_keeps_only_its_position():
    found = derive(measurements(ra=10, dec=-40, redshift=0.03, log_mstar=9, log_mhi=9, object_class=[0, 1]))
    assert found.ra.tolist() == [10, 10]
    assert np.isnan([found.redshift, found.log_mstar, found.log_mhi]).tolist() == [[False, True]] * 3


def test_rows_can_be_selected_joined_and_named_again():
    inputs = {"mag_r": [15, 16, 17], "mag_r_err": 0.1, "log_mhi": 9, "aperture": [2, np.nan, 3], "evolution": 2}
    rows = measurements(**inputs)
    joined = Measurements.concatenate([rows[:1], rows[np.array([1, 2])]])
    assert (len(joined), joined.evolution) == (3, 2)
    np.testing.assert_equal(to_inputs(joined), {name: np.broadcast_to(value, 3) for name, value in inputs.items()})


def test_a_setting_cannot_vary_between_rows():
    with pytest.raises(HifracError, match="same in every row"):
        measurements(log_mstar=9, evolution=[0, 2])


def test_deriving_changes_nothing_even_for_members_of_groups():
    rows = measurements(ra=194.9, dec=27.9, redshift=0.018, absmag_r=-20, r50_kpc=3, r90_kpc=90, log_mstar=10)
    before = {path: values.copy() for path, values in rows.arrays().items()}
    assert derive(rows).flags.tolist() == [Flag.GROUP_DISTANCE | Flag.BAD_VALUE]
    np.testing.assert_equal(rows.arrays(), before)
