"""The record of what made a run: versions, hardware and data."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jax

from hifrac.paper.sample.galaxies import DURBALA_FILES
from hifrac.surveys.public import PUBLIC_SURVEYS
from hifrac.surveys.public_files import PUBLIC_FILES
from hifrac.threads import worker_threads

PACKAGES = (
    "hifrac", "jax", "jaxlib", "optax", "numpy", "scipy", "pyarrow", "astropy", "astropy-healpix", "matplotlib",
    "scikit-learn", "catboost",
)  # fmt: skip


def processor_name() -> str:
    """The model name where Linux gives one, since `platform` knows only the architecture there."""
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())


def environment() -> dict[str, Any]:
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in PACKAGES},
        "hardware": {
            "system": platform.platform(),
            "processor": processor_name(),
            "cores_used": worker_threads(),
            "jax_device": jax.devices()[0].device_kind,
        },
        "data_sha256": {name: PUBLIC_FILES[name].sha256 for name in (*DURBALA_FILES, *PUBLIC_SURVEYS["resolve"].files)},
    }
