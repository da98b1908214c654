"""What puts each survey on the common scale. Offsets are added, and factors multiply.

The scale is SDSS model colours, SDSS total magnitudes, circular Petrosian radii and MPA-JHU masses, with
α.100's HI masses. The figures are medians over the galaxies that two catalogues share.
"""

# Added to log M* on each scale. The initial mass functions follow Madau & Dickinson (2014).
MASS_SCALES_DEX = {
    "mpa-jhu": 0.0,
    "kroupa": 0.0,
    "chabrier": 0.03,
    "salpeter": -0.18,
    "taylor": 0.04,
    "gswlc": -0.09,
    "resolve": 0.09,
    "nsa": 0.0,
}

RESOLVE_MAG = {"nuv": 0.0, "u": 0.11, "g": 0.01, "r": 0.0, "i": 0.0, "z": 0.0}
RESOLVE_R50_FACTOR = 1 / 1.4
RESOLVE_R90_FACTOR = 1 / 1.4
RESOLVE_LOG_MHI = 0.06

# From the rest-frame, dust-corrected u−r to the model colour.
ECO_U_R = 0.23 + 0.11
ECO_R50_FACTOR = 1 / 1.4
ECO_R90_FACTOR = 1 / 1.4

XGASS_LOG_MHI = 0.03

DURBALA_LOG_SFR = 0.0
# Stands in for b/a when the dust correction is undone from table 2 alone.
DURBALA_TYPICAL_AXIS_RATIO = 0.55

NSA_MAG = {"nuv": 0.0, "u": 0.0, "g": 0.0, "r": 0.0, "i": 0.0, "z": 0.0}
