# MIGHTEE-HI's detections beyond z = 0.25 (Jarvis et al. 2025).
format_version: 1
title: MIGHTEE-HI (z > 0.25)
precedence: 11
recognised_by: [[logMstar_noFarIR, line_flux_JyHz]]
mass_scale: chabrier
keep_gas_fractions: true
columns:
  redshift: z
  inclination_deg: incl_deg
  log_mstar: [logMstar_withFarIR, logMstar_noFarIR]
  log_mstar_err: [logMstar_withFarIR_err, logMstar_noFarIR_err]
  log_sfr: [{column: SFR_withFarIR, linear: true}, {column: SFR_noFarIR, linear: true}]
  # One detection has two counterparts, and belongs to the first.
  log_mhi: {column: logMHI, unless: {column: shared_with_11a, above: 0}}
rules: mightee_distant
