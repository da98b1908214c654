# Pan-STARRS1's stack, mean and forced tables, and VizieR's copy. Magnitudes are AB, and a missing value is -999.
format_version: 1
title: Pan-STARRS
precedence: 23
# Other surveys have a g_kron_mag too, so these must match letter for letter.
recognised_by: [["[gri]kronmag|[gri]fkronmag|[gri]meankronmag|[gri]kmag|[gri]sermag"]]
photometry: ps1
aperture: unmeasured
bands: [g, r, i, z, y]
columns:
  ra: {column: [raMean, raStack]}
  dec: {column: [decMean, decStack]}
  r50_major_arcsec: {column: [rSerRadius, iSerRadius], above: 0}
  axis_ratio: {column: [rSerAb, iSerAb], above: 0}
# The PSF magnitudes, which VizieR calls gmag and so on, miss most of a galaxy's light, and are never read.
alternatives:
  - columns: {"mag_{band}": {column: "{band}KronMag", error: ["{band}KronMagErr", "e_{band}KronMag"], above: 0}}
  - columns: {"mag_{band}": {column: "{band}FKronMag", error: ["{band}FKronMagErr", "e_{band}FKronMag"], above: 0}}
  - columns: {"mag_{band}": {column: "{band}MeanKronMag", error: "{band}MeanKronMagErr", above: 0}}
  - columns: {"mag_{band}": {column: "{band}Kmag", error: ["{band}KmagErr", "e_{band}Kmag"], above: 0}}
  - columns: {"mag_{band}": {column: "{band}SerMag", error: ["{band}SerMagErr", "e_{band}SerMag"], above: 0}}
  - columns: {"mag_{band}": {column: "{band}PetMag", error: ["{band}PetMagErr", "e_{band}PetMag"], above: 0}}
