import pytest
from pytest import approx

from tests.loading import first_row

SPELLINGS = (
    "z,B,V,R Z,B,V,R z,U,x,R z,x,y,R z,x,w,R_mag z,x,w,mag_R z,x,w,Imag z,bmag,x,rmag Z,MAG_B,MAG_V,MAG_I "
    "z,B_T,V_T,R_T z,x,w,Rcmag z,x,w,r_vega z,x,w,r_johnson"
)


@pytest.mark.parametrize("header", [*SPELLINGS.split(), "z,m_B,x,m_R [mag]", "z,x,w,r [Vega]"])
def test_johnson_bands_are_read_in_their_own_system(header):
    text = f"{header}\n0.02,16,15.3,14.8\n0.03,17,16.2,15.6"
    found = first_row(text)
    assert (found["photometry"], found.get("mag_r") or found["mag_i"]) == ("johnson", 14.8)


def test_every_kind_of_johnson_column():
    assert first_row("z,U,B,V,R,I,e_R\n0.02,16.1,16,15.3,14.8,14.2,0.1") == approx(
        {"redshift": 0.02, "mag_u": 16.1, "mag_b": 16, "mag_v": 15.3, "mag_r": 14.8, "mag_i": 14.2}
        | {"mag_r_err": 0.1, "photometry": "johnson"}
    )
    assert first_row("M_R,U-B,(B-V)0,V-I,R-I\n-20,0.1,0.7,1.1,0.6") == approx(
        {"absmag_r": -20, "u_b": 0.1, "b_v": 0.7, "v_i": 1.1, "r_i": 0.6, "photometry": "johnson"}
    )


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Z,G,R,B\n0.02,16,15,16.3", {"mag_g": 16, "mag_r": 15, "mag_b": 16.3}),
        ("Z,MAG_R\n0.02,15", {"mag_r": 15}),
        ("z,mag_G,mag_R\n0.02,16,15", {"mag_g": 16, "mag_r": 15}),
        ("z,b,r\n0.02,61,15", {"mag_r": 15}),
        ("z,r_mag,R_mag,U-R,B-R,B-V\n0.02,15,14.8,1.1,1.2,0.7", {"mag_r": 15, "b_v": 0.7}),
        ("z,Bmag,Umag,rmag,M_R\n0.02,16,16,15,-20", {"mag_r": 15, "mag_b": 16}),
    ],
)
def test_sdss_bands_win_and_b_and_v_join_them(text, expected):
    assert first_row(text) == approx({"redshift": 0.02, **expected})
