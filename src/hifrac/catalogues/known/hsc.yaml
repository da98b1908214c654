# Hyper Suprime-Cam's object tables. Their names differ from Rubin's only in their underscores.
format_version: 1
title: HSC
precedence: 21
recognised_by: [[g_cmodel_flux|r_cmodel_flux|i_cmodel_flux|g_cmodel_mag|r_cmodel_mag|i_cmodel_mag]]
ruled_out_by: "coord_ra|refExtendedness|u_cmodel_mag|[gri]_cmodelflux*|[gri]_cmodelmag*|[gri]_sersicflux*|[gri]_sersicmag*"
photometry: hsc
aperture: unmeasured
largest_error: 0.55
bands: [g, r, i, z, y]
columns:
  mag_{band}:
    - column: "{band}_cmodel_mag"
      error: ["{band}_cmodel_magerr", "{band}_cmodel_magsigma"]
      above: 0
      below: 50
      unless: &failed {column: "{band}_cmodel_flag", is: [t, "true", 1]}
    - column: "{band}_cmodel_flux"
      unit: nJy
      error: ["{band}_cmodel_fluxerr", "{band}_cmodel_fluxsigma"]
      above: 1.0e-15  # The first release's fluxes are not in nanojanskys, and are all below this.
      unless: *failed
  ext_{band}: a_{band}
rules: hsc
