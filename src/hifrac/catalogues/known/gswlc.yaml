# The GALEX-SDSS-WISE Legacy Catalog (Salim et al. 2016), whose masses are on a scale of their own.
format_version: 1
title: GSWLC
precedence: 15
recognised_by: [[LOGSFRSED]]
mass_scale: gswlc
columns:
  log_mstar: LOGMSTAR
