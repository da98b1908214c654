"""Compiled code, kept between runs of the command line.

JAX has one such cache for a whole process, so a program that imports hifrac makes that choice for itself.
"""

import os
import platform
import re
import warnings
from functools import cache
from pathlib import Path
from typing import Any

from hifrac.interrupts import remove

MOST_BYTES = 100_000_000
_FAILURE = re.compile(r"Error (reading|writing) persistent compilation cache entry for '(.*?)'")

_allowed = False
_folder: Path | None = None


def allow_cache() -> None:
    """For the owner of the process to call. JAX is not imported yet, since some commands do without it."""
    global _allowed
    _allowed, show = True, warnings.showwarning

    def repair_or_show(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        if _folder is None or not (failure := _FAILURE.match(str(message))):
            return show(message, *arguments, **keywords)
        # JAX warns of a damaged entry, and compiles afresh, but writes only where there is none. Writing fails
        # on a full disk, or where its record of the entries' ages is damaged.
        for path in _folder.glob(f"{failure[2]}-*" if failure[1] == "reading" else "*"):
            remove(path)
        return None

    warnings.showwarning = repair_or_show
    warnings.filterwarnings("always", _FAILURE.pattern)


@cache
def keep_compiled_code() -> None:
    """Before compiling: turn the cache on, if it is allowed and the user has not set up JAX's own."""
    global _folder
    import jax
    import numpy as np
    from platformdirs import user_cache_path

    if not _allowed or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # The nodes of a cluster share a home folder, and not always an instruction set.
    features = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    folder = user_cache_path("hifrac") / "compiled" / "-".join([platform.machine(), *features])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # A read-only home, as on many clusters, only costs a compilation.
    if os.access(folder, os.W_OK):
        _folder = folder
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
