"""What puts each survey on the common scale. Offsets are added, and factors multiply.

The scale is circular Petrosian radii and MPA-JHU masses; magnitudes are brought to SDSS's in `galaxies/`. HI masses
agree once they are on one distance. `python -m benchmarks.survey_scales` shows what differences remain between
the galaxies that two surveys share.
"""

# Added to log M* on each scale. The initial mass functions follow Madau & Dickinson (2014).
MASS_SCALES_DEX = {
    "mpa-jhu": 0.0,
    "kroupa": 0.0,
    "chabrier": 0.03,
    "salpeter": -0.18,
    "taylor": 0.04,
    "gswlc": -0.09,
    "resolve": 0.02,
    "nsa": -0.07,
}

# From a radius along the major axis, such as RESOLVE's, a Petrosian one is radius × factor × (b/a)**power.
MAJOR_TO_PETROSIAN = {"r50": (0.79, 0.2), "r90": (0.68, 0.05)}

# The rest-frame, dust-corrected u−r is this intercept + slope × the model colour, with this scatter.
ECO_U_R_INTERCEPT, ECO_U_R_SLOPE, ECO_U_R_SCATTER = -0.22, 0.907, 0.26

DURBALA_LOG_SFR = -0.05
# For the conversions that need a b/a, where there is none.
TYPICAL_AXIS_RATIO = 0.55

# The NSA and RESOLVE give A_r on Schlegel et al.'s own scale, which later work lowered.
OLD_EXTINCTION_R_PER_EBV = 2.751
