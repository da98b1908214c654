"""Keep compiled code between runs of the command line.

JAX has one such cache for a whole process, so a program that imports hifrac makes that choice for itself. The command
line calls `allow_cache` when it starts, and the cache is set up only when something first compiles. Nothing heavy is
imported before then, since some commands do without JAX.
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

_is_allowed = False
_folder: Path | None = None


def allow_cache() -> None:
    """Permit the cache, and turn JAX's warnings about a damaged one into repairs. Only the process's owner may."""
    global _is_allowed
    _is_allowed = True
    show_warning = warnings.showwarning

    def repair_or_show(message: Warning | str, *arguments: Any, **keywords: Any) -> None:
        failure = _FAILURE.match(str(message))
        if _folder is None or failure is None:
            show_warning(message, *arguments, **keywords)
            return
        # JAX compiles afresh after reading a damaged entry, but writes only where there is none, so that entry goes.
        # Writing fails on a full disk, or where the record of the entries' ages is damaged, so everything goes.
        action, entry = failure.groups()
        for path in _folder.glob(f"{entry}-*" if action == "reading" else "*"):
            remove(path)

    warnings.showwarning = repair_or_show
    warnings.filterwarnings("always", _FAILURE.pattern)


@cache
def keep_compiled_code() -> None:
    """Turn the cache on, if it is allowed and the user has not set up JAX's own. Call this before compiling."""
    global _folder
    import jax
    import numpy as np
    from platformdirs import user_cache_path

    if not _is_allowed or jax.config.values["jax_compilation_cache_dir"] is not None:
        return
    # The nodes of a cluster share a home folder, and not always an instruction set.
    extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    folder = user_cache_path("hifrac") / "compiled" / "-".join([platform.machine(), *extensions])
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError:
        return  # A read-only home, as on many clusters, only costs a compilation.
    if os.access(folder, os.W_OK):
        _folder = folder
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
