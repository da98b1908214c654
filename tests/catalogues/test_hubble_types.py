from math import nan

import pytest

from hifrac.catalogues.words import hubble_stage


@pytest.mark.parametrize(
    ("words", "stage"),
    [
        ("E|E3|E0-1|dE,N|E pec|E+0 pec|Elliptical", -5),
        ("S0|SB0|SA(r)0^+|SA(s)0^0|dSph", -2),
        ("S0-a|S0/a|(R)SB(r)0/a", 0),
        ("Sab|SABab|SA(s)ab", 2),
        ("SBbc|SAB(rs)bc|Sb/c|Sbc?|SBbc(s)II|Sbc(s)I-II|SAB(s)bc HII|SA(s)bc;Sy2|SB(s)bc: edge-on", 4),
        ("Sdm|SB(s)dm", 8),
        ("I|Irr|IB(s)m|Im|dIrr|IAB|ImIII|Im V|BCD", 10),
        ("S?|E?|S|SER|EXP|STAR|Sy1|II|Ia|", nan),
    ],
)
def test_de_vaucouleurs_stages(words, stage):
    assert [hubble_stage(word) for word in words.split("|")] == pytest.approx(
        [stage] * len(words.split("|")), nan_ok=True
    )
