# iSEDfit's fits to the NASA-Sloan Atlas (Moustakas et al. 2013).
format_version: 1
title: iSEDfit
precedence: 9
recognised_by: [[ISEDFIT_ID, MSTAR_50|MAGGIES]]
photometry: sdss
aperture: nsa
mass_scale: chabrier
keep_gas_fractions: true
dereddened: true
columns:
  log_mstar: {column: [MSTAR_50, MSTAR], error: MSTAR_ERR}
rules: isedfit
