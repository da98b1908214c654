"""A reading in a line or two. `ColumnReading.describe` gives the whole formulas."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.terms import Term
from hifrac.galaxies.bands import BANDS

_LONGEST_FORMULA = 32
_UNLISTED = ("_err", "_distance_mpc", "_offset_dex", "is_flow_distance")


def _briefly(term: Term) -> str:
    names = list(dict.fromkeys(term.columns()))
    if len(text := str(term)) <= _LONGEST_FORMULA:
        return text
    return f"from {', '.join(names[:3])}" + (", …" if len(names) > 3 else "")


def _with_bands_together(pairs: Iterable[tuple[str, str]]) -> list[str]:
    """`mag_g = gmag` and `mag_r = rmag` as `mag_{g,r} = {g,r}mag`, where the second is written `*mag`."""
    groups = defaultdict(list)
    for key, text in pairs:
        family, _, band = key.rpartition("_")
        if family in ("mag", "ext", "total_mag") and band in BANDS:
            groups[family, re.sub(rf"(?i)(?<![a-z]){band}(?=mag|[^a-z]|$)", "*", text)].append((key, text, band))
        else:
            groups[key, text].append((key, text, ""))
    parts = []
    for (family, starred), members in groups.items():
        key, text, _ = members[0]
        if len(members) > 1:
            key, text = f"{family}_{{{','.join(band for *_, band in members)}}}", starred
        is_own_name = text in ("", key, f"{family}_*")
        parts.append(key if is_own_name else f"{key} {text}" if text.startswith("from ") else f"{key} = {text}")
    return parts


def summarised(inputs: InputTerms, surveys: Collection[str], conventional: Collection[str]) -> str:
    """What the `surveys` fix, which is `conventional`, is only listed. The rest is shown with its column."""
    values = {key: term for key, term in inputs.items() if not key.endswith(_UNLISTED)}
    parts = _with_bands_together((key, _briefly(term)) for key, term in values.items() if key not in conventional)
    if listed := _with_bands_together((key, "") for key in values if key in conventional):
        parts.insert(0, f"{' and '.join(surveys)} conventions for {', '.join(listed)}")
    if n_errors := sum(key.endswith("_err") for key in inputs):
        parts.append(f"{n_errors} with errors")
    return "; ".join(parts)
