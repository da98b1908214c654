# The Extended Virgo Cluster Catalog (Kim et al. 2014). Its SExtractor magnitudes are not dereddened.
format_version: 1
title: EVCC
precedence: 4
recognised_by: [[EVCC, cz2|MmI|MTyp1|TT1]]
photometry: sdss
aperture: unmeasured
bands: [u, g, r, i, z]
columns:
  redshift:  # SDSS's velocity, or else NED's. In Virgo, -99 km/s is a real one.
    - {column: cz, unit: km/s, sentinels: false}
    - {column: cz2, unit: km/s, sentinels: false}
  mag_{band}: {column: "{band}mag", error: "e_{band}mag"}
  r50_arcsec: R50
rules: evcc
