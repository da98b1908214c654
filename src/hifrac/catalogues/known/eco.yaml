# ECO (Moffett et al. 2015), RESOLVE's sister survey.
format_version: 1
title: ECO
precedence: 3
recognised_by: [[modelu_rcorr, absrmag]]
ruled_out_by: mhidet|mhilim|modelur|modelgr|fl_insample|extnuv
photometry: sdss
aperture: eco
mass_scale: resolve
keep_gas_fractions: true
missing_below: 0
columns:
  axis_ratio: {column: [axialratio, b/a, b_a]}
  log_mstar: logmstar
rules: eco
