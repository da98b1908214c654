# BUDHIES (Gogate et al. 2020): HI detections near z = 0.2, with Vega B and R magnitudes in steps of 0.1.
format_version: 1
title: BUDHIES
precedence: 12
recognised_by: [[mhi_1e9msun, z_hi, profile_type]]
photometry: johnson
aperture: unmeasured
bands: [b, r]
columns:
  redshift: z_hi
  mag_{band}: {column: "{band}mag", extra_error: 0.03}
  log_mhi: {column: mhi_1e9msun, unit: 1e9 Msun, linear: true, error: e_mhi}
  log_mhi_distance_mpc: dlum_mpc
