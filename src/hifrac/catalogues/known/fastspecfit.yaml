# DESI's FastSpecFit catalogues, after the data model in its doc/fastspec.rst.
format_version: 1
title: FastSpecFit
precedence: 17
recognised_by:
  - &own_columns ["absmag[0-9][0-9]_sdss_?|absmag[0-9][0-9]_decam_?|kcorr[0-9][0-9]_sdss_?|kcorr[0-9][0-9]_decam_?|flux_synth_*|Z_RR|RCHI2_PHOT"]
suggested_by: [[TARGETID, LOGMSTAR, SFR]]
photometry: legacy
aperture: unmeasured
largest_error: 0.55
h0: 100
mass_scale: chabrier
bands: [g, r, i, z, w1, w2]
columns:
  log_mstar: {column: LOGMSTAR, above: 0}
  log_sfr: {column: SFR, linear: true, above: 0, plus: 0.03}  # from Chabrier's mass function to Kroupa's
alternatives:
  # Its fluxes have the Legacy Surveys' names, but are corrected for extinction. Its masses alone may have been joined
  # to the Legacy Surveys' own fluxes.
  - needs: *own_columns
    dereddened: true
    columns:
      mag_{band}: {column: "FLUX_{band}", unit: nanomaggy, inverse_variance: "FLUX_IVAR_{band}"}
