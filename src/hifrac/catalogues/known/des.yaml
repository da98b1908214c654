# The Dark Energy Survey's coadded catalogues, which share DECam's filters with the Legacy Surveys' south.
format_version: 1
title: DES
precedence: 22
recognised_by:
  - [MAG_AUTO_R_DERED]
  - [MAG_AUTO_R, COADD_OBJECT_ID|EBV_SFD98|MAG_AUTO_Y|WAVG_MAG_PSF_R|SPREAD_MODEL_R]
photometry: legacy
aperture: unmeasured
bands: [g, r, i, z, y]
columns:
  mag_{band}_err: {column: "MAGERR_AUTO_{band}", above: 0, below: 50}
alternatives:
  - columns:
      mag_{band}: {column: "MAG_AUTO_{band}", above: 0, below: 50}
      ebv: EBV_SFD98
  - dereddened: true
    columns:
      mag_{band}: {column: "MAG_AUTO_{band}_DERED", above: 0, below: 50}
