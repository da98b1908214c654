# DustPedia's photometry (Clark et al. 2018), HI data (De Vis et al. 2019) and distances, alone or joined.
# The rest of its table of basic data is HyperLeda's.
format_version: 1
title: DustPedia
precedence: 13
recognised_by:
  - [semimaj_arcsec, global_flag]
  - [SDSS_r_flag, WISE_3.4]
  - [HI_ref, logMHI, dist_best]
  - [hyperleda_v_helio, dist_best]
photometry: sdss
aperture: dustpedia
dereddened: true
columns:
  redshift: {column: [hyperleda_v_helio, vhelio], unit: km/s, sentinels: false}
  distance_mpc: dist_best
  # Flag 1 marks the limits, which alone have no error.
  log_mhi: {column: logMHI, where: {column: Flag, is_not: [1]}}
  log_mhi_err: {column: logMHI_err, above: 0}
  log_mhi_limit: {column: logMHI, where: {column: Flag, is: [1]}}
rules: dustpedia
