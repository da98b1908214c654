# MIGHTEE-HI in COSMOS (Maksymowicz-Maciata et al. 2026). Magnitudes are as observed, from HSC and VISTA.
format_version: 1
title: MIGHTEE-HI
precedence: 10
recognised_by: [[z_HI, log_M_stel, S_HI_Jy_Hz|SNR_3D|log_M_HI]]
photometry: hsc
aperture: mightee
magnitudes: AB
largest_error: 0.55
mass_scale: chabrier
keep_gas_fractions: true
bands: {g: g, r: r, i: i, z: z, y: y, j: J, h: H, k: K}  # m_Y is VISTA's, and adds nothing to HSC's y.
columns:
  redshift: [{column: z_spec, above: 0}, z_HI]
  mag_{band}: {column: "m_{band}", error: "m_{band}_err"}
  axis_ratio: {column: axis_ratio, unless: {column: bad_ellipse_flag, above: 0}}
  log_mstar: {column: log_M_stel, error: log_M_stel_err}
  log_mstar_distance_mpc: D_L_Mpc
  log_sfr: {column: sfr_M_sol_year, linear: true}
  log_mhi: {column: log_M_HI, error: log_M_HI_err}
  log_mhi_distance_mpc: D_L_Mpc
