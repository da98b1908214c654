# ALFALFA's final catalogue, a.100 (Haynes et al. 2018). It has no photometry.
format_version: 1
title: ALFALFA a.100
precedence: 7
recognised_by: [[HIflux, W50, AGCNr|AGC]]
columns:
  redshift: {column: [Vhelio, Vhel], unit: km/s, sentinels: false}
  distance_mpc_err: {column: [e_Dist, sigDist]}
  log_mhi: {column: [logMHI, logMH], error: [e_logMHI, siglogMH]}
rules: alfalfa
