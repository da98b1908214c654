import numpy as np
import pytest
from astropy.coordinates import SkyCoord

import hifrac


def noise(sigma, seed=0):
    return np.random.default_rng(seed).normal(0, sigma, 600)


def errors_in_arcsec(error):
    return {"ra_err [arcsec]": error, "dec_err [arcsec]": error}


def in_b1950(table):
    old = SkyCoord(table.ra.to_numpy(), table.dec.to_numpy(), unit="deg").fk4
    return table.assign(ra=old.ra.deg, dec=old.dec.deg)


def in_galactic(table):
    turned = SkyCoord(table.ra.to_numpy(), table.dec.to_numpy(), unit="deg").galactic
    return table.assign(ra=turned.l.deg, dec=turned.b.deg)


MISREAD = {
    "are Galactic": in_galactic,
    "RA is in hours": lambda table: table.assign(ra=table.ra / 15),
    "for B1950": in_b1950,
    "in radians": lambda table: table.assign(ra=np.radians(table.ra), dec=np.radians(table.dec)),
    "swapped": lambda table: table[table.ra < 24].rename(columns={"ra": "dec", "dec": "ra"}),
}


@pytest.mark.parametrize("cause", MISREAD)
def test_misread_positions_stop_the_match_in_either_table(sky, hi_catalog, cause):
    options = hi_catalog(sky[sky.seen])
    for rows in sky, sky[sky.seen][:3]:
        with pytest.raises(hifrac.HifracError, match=f"in the table .*{cause}"):
            hifrac.match(MISREAD[cause](rows))
    with pytest.raises(hifrac.HifracError, match=f"in the table .*{cause}"):
        hifrac.match(MISREAD[cause](sky), **options)
    with pytest.raises(hifrac.HifracError, match=f"in the HI catalogue .*{cause}"):
        hifrac.match(sky, **options | {"hi_catalog": MISREAD[cause](options["hi_catalog"])})


def test_the_remedies_that_are_offered_work(cli, sky, tmp_path):
    sky.assign(ra=sky.ra / 15).to_csv(path := tmp_path / "in.csv", index=False)
    refused = cli("match", path, "-o", tmp_path / "out.csv")
    assert (refused.status, "'ra [hourangle]'" in refused.err, (tmp_path / "out.csv").exists()) == (2, True, False)
    assert cli("match", path, "-o", tmp_path / "out.csv", "--no-check").status == 0
    declared = sky.assign(ra=sky.ra / 15).rename(columns={"ra": "ra [hourangle]"})
    assert hifrac.match(declared).log_mhi.notna().equals(sky.seen)


def test_blue_galaxies_that_are_nowhere_detected_stop_it_with_no_hypothesis_to_test(sky):
    elsewhere = sky.assign(dec=np.floor(sky.dec) + (sky.dec + 0.5) % 1, z=sky.z / 2)
    with pytest.raises(hifrac.HifracError, match="cannot be those of real galaxies"):
        hifrac.match(elsewhere)
    with pytest.raises(hifrac.HifracError, match="in hours: no RA is above 24"):
        hifrac.match(elsewhere[elsewhere.ra < 24])


@pytest.mark.parametrize(
    ("changes", "message", "remedy"),
    [
        ({"z": noise(0.005)}, r"photometric.*`redshift_error=0\.00[456]", {"redshift_error": 0.005}),
        ({"z": 0.005}, "another frame", None),
        ({"ra": noise(0.005), "dec": noise(0.005, 1)}, "rougher.*`galaxy_error=[12][0-9]", {"galaxy_error": 18}),
    ],
)
def test_undeclared_errors_stop_it_and_are_measured(sky, changes, message, remedy):
    rough = sky.assign(**{name: sky[name] + change for name, change in changes.items()})
    with pytest.raises(hifrac.HifracError, match=message):
        hifrac.match(rough)
    if remedy:
        assert (hifrac.match(rough, **remedy).alfalfa_status == "detected").equals(sky.seen)


@pytest.mark.parametrize(
    "rough",
    [
        lambda t: t.round({"ra": 2, "dec": 2}),
        lambda t: t.round({"ra": 1, "dec": 1}),
        lambda t: t.assign(ra=(t.ra * 40).round() / 40, dec=((t.dec * 60).round() / 60).round(5)),
        lambda t: t.assign(ra=t.ra + noise(0.008), dec=t.dec + noise(0.008, 1), ra_err=0.008, dec_err=0.008),
        lambda t: t.assign(ra=t.ra + noise(0.008), dec=t.dec + noise(0.008, 1), **errors_in_arcsec(30)),
        lambda t: t.assign(**errors_in_arcsec(0.1)),
        lambda t: t.assign(z=t.z + noise(0.001), z_err=0.001),
    ],
)
def test_declared_errors_and_rounding_lose_no_detection(sky, rough):
    matched = hifrac.match(rough(sky))
    assert (matched.alfalfa_agc == sky.index).fillna(False).astype(bool).equals(sky.seen)
    assert matched.log_mhi_limit.notna().mean() > 0.9


@pytest.mark.parametrize("error", [0.1, 30])
def test_position_errors_too_large_for_degrees_need_a_unit(cli, sky, tmp_path, error):
    table = sky.assign(e_RA=error, e_Dec=error)
    table.to_csv(tmp_path / "in.csv", index=False)
    refused = cli("match", tmp_path / "in.csv", "-o", tmp_path / "out.csv")
    assert refused.status == 2
    assert "--column 'ra_err=e_RA [arcsec]' --column 'dec_err=e_Dec [arcsec]'" in refused.err

    in_arcsec = hifrac.match(table, columns={"ra_err": "e_RA [arcsec]", "dec_err": "e_Dec [arcsec]"})
    declared = hifrac.match(sky.assign(**errors_in_arcsec(error)))
    assert in_arcsec.match_probability.equals(declared.match_probability)
    in_degrees = hifrac.match(table, columns={"ra_err": "e_RA [deg]", "dec_err": "e_Dec [deg]"})
    assert in_degrees.match_flags.str.contains("rough_position").all()


@pytest.mark.parametrize(
    "rough",
    [
        lambda t: t.assign(z=t.z + noise(0.01), redshift_err=0.01),
        lambda t: t.assign(cz_kms=3e5 * (t.z + noise(0.01)), cz_kms_err=3000).drop(columns="z"),
    ],
)
def test_photometric_redshifts_give_detections_and_no_limits(sky, rough):
    matched = hifrac.match(rough(sky))
    assert (matched.alfalfa_status == "detected").equals(sky.seen)
    assert matched.log_mhi_limit.isna().all()
    assert matched.match_flags.str.contains("rough_redshift").mean() > 0.8


def test_rounded_redshifts_give_limits_only_well_inside_the_band(sky):
    matched = hifrac.match(sky.round({"z": 2}))
    assert (matched.alfalfa_status == "detected").equals(sky.seen)
    assert set(matched.z[matched.log_mhi_limit.notna()]) == {0.02, 0.03, 0.04}


def test_positions_too_rough_to_tell_give_no_limits(sky):
    assert hifrac.match(sky.round({"ra": 0, "dec": 0})).log_mhi_limit.isna().all()
    sky.loc[:9, ["ra", "dec"]] = 0.0
    assert hifrac.match(sky).match_flags.str.contains("rough_position").tolist() == [True] * 10 + [False] * 590


@pytest.mark.parametrize(
    "sample",
    [
        lambda t: t[t.ra < 24],
        lambda t: t[t.modelMag_g - t.modelMag_r > 0.7],
        lambda t: t.assign(ra=10.5 + noise(0.2), dec=20.5 + noise(0.2, 1), z=0.02 + noise(0.003, 2), seen=False),
        lambda t: t.assign(dec=-t.dec, ra=t.ra / 15, seen=False),
        lambda t: t[:2],
    ],
    ids=["low RA", "red", "cluster core", "outside", "tiny"],
)
def test_true_samples_with_few_detections_run(sky, sample):
    assert hifrac.match(sample(sky)).log_mhi.notna().equals(sample(sky).seen)


def test_real_galaxies_come_back_from_rounded_positions(real_data):
    table = hifrac.read(real_data / "sdss/sdss_lowz.csv").to_pandas()
    exact, rounded = (hifrac.match(one).alfalfa_agc for one in (table, table.round({"ra": 2, "dec": 2})))
    assert (exact == rounded).sum() > 0.99 * exact.notna().sum() > 1790
