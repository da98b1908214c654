"""Refuse a table that cannot do the job, and offer the columns that might."""

from collections.abc import Sequence

from hifrac.catalogues.conversions import InputTerms
from hifrac.catalogues.header import Header
from hifrac.catalogues.quantities import ABSOLUTE_MAGNITUDES, MAGNITUDES, QUANTITIES
from hifrac.catalogues.suggestions import as_options, likely_columns
from hifrac.errors import HifracError, listed


def _lacking(need: str, found: set[str]) -> list[str]:
    if need == "optional hi":
        return []
    has_distance = bool(found & {"redshift", "distance_mpc"})
    distance = "a redshift or distance (--column redshift=NAME, cz_kms=NAME or distance_mpc=NAME)"
    if need == "prediction":
        has_magnitude = bool(found & MAGNITUDES)
        if found & {*ABSOLUTE_MAGNITUDES, "log_mstar"} or (has_distance and has_magnitude):
            return []
        magnitude = "a magnitude (--column mag_r=NAME, or any band from fuv to w2)"
        wanted = " and ".join(text for text, has in ((distance, has_distance), (magnitude, has_magnitude)) if not has)
        return [
            f"{wanted}; or else an absolute magnitude (--column absmag_r=NAME) "
            "or a stellar mass (--column log_mstar=NAME)"
        ]
    met, wanted = {
        "position": ({"ra", "dec"} <= found, "a position (--column ra=NAME --column dec=NAME)"),
        "distance": (has_distance, distance),
        "hi": (
            bool(found & {"log_mhi", "log_mhi_limit"}),
            "HI masses or upper limits (--column log_mhi=NAME, --column log_mhi_limit=NAME); "
            "`hifrac match` adds ALFALFA's",
        ),
    }[need]
    return [] if met else [wanted]


def check_needs(label: str, header: Header, inputs: InputTerms, need: Sequence[str]) -> None:
    if not (lacking := [text for one in need for text in _lacking(one, set(inputs))]):
        return
    found = ", ".join(
        f"{key} from {term.columns()[0]}" for key, term in inputs.items() if key in QUANTITIES and term.columns()
    )
    likely = likely_columns(header, inputs)
    others = [name for names in likely.values() for name in names[1:] if name in header.names]
    lines = [
        f"Cannot use {label}: it lacks a column that this needs.",
        *([f"Likeliest, if they are what they seem: {as_options(likely)}"] if likely else []),
        f"Found: {found or 'none of our inputs'}.",
        *(f"Missing: {text}." for text in lacking),
        f"Its columns: {listed(list(dict.fromkeys([*others, *header.names])))}.",
    ]
    raise HifracError("\n  ".join(lines))
