"""Fit the map of nearby groups to 2M++, and write it into the package. Rebuild the models afterwards."""

from hifrac.fitting.group_map import as_safetensors, fit_group_map
from hifrac.sky.maps import SHIPPED_MAP
from hifrac.surveys.calibration_catalogues import read_2mpp, read_measured_groups

if __name__ == "__main__":
    groups = fit_group_map(*read_2mpp(), read_measured_groups())
    size_bytes = SHIPPED_MAP.write_bytes(as_safetensors(groups))
    print(f"Wrote {len(groups.velocity_kms):,} groups to {SHIPPED_MAP} ({size_bytes:,} bytes)")
