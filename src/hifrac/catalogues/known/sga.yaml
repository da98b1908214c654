# The Siena Galaxy Atlas 2020 (Moustakas et al. 2023). Magnitudes are as observed, and a missing value is -1.
format_version: 1
title: SGA-2020
precedence: 16
recognised_by: [[R_MAG_SB26|R_COG_PARAMS_MTOT|D25_LEDA|R_SMA50]]
photometry: legacy
aperture: sga
bands: [g, r, z]
columns:
  # One isophote serves all three bands, so its colours are better than those of the curves of growth.
  mag_{band}: [{column: "{band}_MAG_SB26", above: 0}, {column: "{band}_COG_PARAMS_MTOT", above: 0}]
  mag_{band}_err: {column: ["{band}_MAG_SB26_ERR", "e_{band}magSB26"], above: 0}
  r50_major_arcsec: {column: R_SMA50, above: 0}
  d25_arcsec: {column: D25_LEDA, unit: arcmin, above: 0}
  axis_ratio: [{column: BA, above: 0}, {column: BA_LEDA, above: 0}]
  t_type: MORPHTYPE
rules: sga
