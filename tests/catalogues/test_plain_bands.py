import pytest
from pytest import approx

from tests.loading import first_row


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Bmag,Kmag,BMag\n15.1,12.6,-14.2", {"mag_b": 15.1, "mag_k": 12.6, "absmag_b": -14.2}),
        ("B,e_B\n15,0.1", {"mag_b": 15, "mag_b_err": 0.1}),
        ("BT,Ks\n15,11.5", {"mag_b": 15, "mag_k": 11.5}),
        ("M_V\n-13", {"absmag_v": -13}),
        ("M_g,M_r\n-19,-19.6", {"absmag_g": -19, "absmag_r": -19.6}),
        ("r,FUV,NUV,W1,W2\n15,18,17.5,12.4,12.3", {"mag_fuv": 18, "mag_nuv": 17.5, "mag_w1": 12.4, "mag_w2": 12.3}),
        ("r,J,H,K\n15,13.4,12.8,12.5", {"mag_j": 13.4, "mag_h": 12.8, "mag_k": 12.5}),
        ("g,r,y\n15.5,15,14.4", {"mag_g": 15.5, "mag_y": 14.4}),
        ("k_m_ext,k_msig_ext,k_m\n11,0.05,13", {"mag_k": 11, "mag_k_err": 0.05}),
        ("K.ext,Bmag\n11,14.5", {"mag_k": 11, "mag_b": 14.5}),
        ("w1mpro,w1sigmpro\n12,0.3", {"mag_w1": 12, "mag_w1_err": 0.5}),
        ("w1mpro,w1gmag,w1gerr\n12,11.5,0.02", {"mag_w1": 11.5, "mag_w1_err": 0.02}),
        ("r,u-g,r-i,B-K\n15,1.2,0.3,3.5", {"u_g": 1.2, "r_i": 0.3, "b_k": 3.5}),
    ],
)
def test_usual_spellings(text, expected):
    found = first_row(text)
    found.pop("mag_r", None)
    assert found == approx(expected)


@pytest.mark.parametrize(
    "others",
    [
        "l,b\n200,16",
        "x,y\n13,14.5",
        "h,k,j\n0.7,0.02,3000",
        "m_h,M_b,m_v\n12.5,10.5,13",
        "V,B/T\n220,0.3",
        "Vr,ub,Ri\n0.5,0.3,1.2",
        "v_r,r_i\n900,14",
        "W1,W2\n180,220",
        "M_B,M_K\n-19,-23",
        "T,type\n3,central",
    ],
)
def test_other_meanings_are_passed_over(others):
    names, cells = others.split("\n")
    assert first_row(f"z,rmag,{names}\n0.02,15,{cells}") == {"redshift": 0.02, "mag_r": 15}


def test_two_magnitudes_win_over_a_further_colour():
    assert first_row("u,g,r,u-g\n17,16,15.5,1.4") == {"mag_u": 17, "mag_g": 16, "mag_r": 15.5}
