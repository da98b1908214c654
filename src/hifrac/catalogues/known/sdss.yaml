# SDSS's SkyServer, and the MPA-JHU masses and rates. These names are read in any table, after its other catalogues'.
format_version: 1
title: SDSS
precedence: 100
columns:
  r50_arcsec: {column: petroR50_r, error: petroR50Err_r}
  r90_arcsec: {column: petroR90_r, error: petroR90Err_r}
  axis_ratio: {column: expAB_r, error: expABErr_r}
  log_mstar: lgm_tot_p50
  log_sfr: sfr_tot_p50
rules: sdss
