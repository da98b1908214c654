"""Which rows are stars or quasars, as SDSS, DESI, the Legacy Surveys, NED, SIMBAD and HyperLeda write it."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from hifrac.catalogues.header import NEARLY_ALL, Header
from hifrac.catalogues.terms import ABSENT, Cache, Cells, Term, first, formula
from hifrac.tables.arrow import ArrowRows, single_chunk, to_numpy
from hifrac.tables.numbers import matches, trimmed

# Columns that hold a class, best first: a spectrum's, then a database's, then a guess from the image.
_NAMES = (
    "object_class",
    "spectype",
    "class",
    "specclass",
    "spcl",
    "otype",
    "main_type",
    "objtype",
    "object type",
    "type",
)
# Whole words only, since the same columns hold morphologies (S0, SB*) and activity (STARBURST, Q for quiescent).
_GALAXY = r"(?i:galaxy|gal|g|gpair|gtrpl|agn|liner|seyfert\w*|sy[12g]|emg|gi[cgp]|bic|lsb|rex|exp|dev|ser|comp)"
_NOT_GALAXY = r"(?i:star(_\w+)?|(hiz_)?qso|quasar|psf|!?\*\*?|(!?V|PM|WD|RR|EB|LP|HB|RG|Blue|Red|Flare|exG)\*)"
_IN_ONE_DATABASE = {
    **dict.fromkeys(("otype", "main_type"), r"|[^CA].*\*|C\*|Ce\*|CV\*|RRLyr(ae)?|WhiteDwarf|EclBin"),
    "objtype": "|Q",
}
# SDSS's codes for a galaxy, and for the rest: the photometric type, and DR7's spectroscopic class.
_PHOTOMETRIC_CODES, _SPECTROSCOPIC_CODES = (3, (6,)), (2, (1, 3, 4, 6))
_EXTENDEDNESS_CODES = (1, (0,))  # LSST's and HSC's
_SDSS_MARKS = ("objID", "specObjID", "camcol", "modelMag_r", "petroMag_r", "psfMag_r", "cModelMag_r", "dered_r", "SDSS")


@dataclass(frozen=True)
class ClassWords(Cells):
    """1 for a star or a quasar, 0 for a galaxy, and absent for any other word."""

    pattern: str = _NOT_GALAXY

    def evaluate(self, rows: ArrowRows, cache: Cache) -> np.ndarray:
        distinct = pc.dictionary_encode(single_chunk(rows[self.name]))
        words = trimmed(distinct.dictionary)
        verdicts = np.select([matches(words, f"^({self.pattern})$"), matches(words, f"^{_GALAXY}$")], [1, 0], np.nan)
        return np.append(verdicts, np.nan)[to_numpy(distinct.indices.cast("int64"), len(words))]


def _from_codes(codes: np.ndarray, galaxy: np.ndarray, *others: np.ndarray) -> np.ndarray:
    return np.select([codes == galaxy, *(codes == other for other in others)], [0, *(1 for _ in others)], np.nan)


def _coded(cells: Term, codes: tuple[int, tuple[int, ...]]) -> Term:
    return formula(_from_codes, "{}", cells, codes[0], *codes[1], spreads=False)


def _is_sdss_type(codes: np.ndarray) -> np.ndarray:
    return np.where(np.isfinite(codes), (codes == 3) | (codes == 6), np.nan)


def classes_in(header: Header, name: str, alias: str = "", is_chosen: bool = False) -> Term:
    """Numbers are SDSS's codes only in its tables, and never if they range as morphological types do."""
    words = ClassWords(name, pattern=_NOT_GALAXY + _IN_ONE_DATABASE.get(alias, "")) if header.is_text(name) else ABSENT
    if not (is_chosen or header.has_any(*_SDSS_MARKS)) or header.holds_vectors(name):
        return words
    cells = header.cells(name)
    if alias == "specclass":
        return first(words, _coded(cells, _SPECTROSCOPIC_CODES))
    if is_chosen or (
        alias in ("type", "class")
        and header.mostly(formula(_is_sdss_type, "{}", cells, spreads=False), 0, 2, NEARLY_ALL)
    ):
        return first(words, _coded(cells, _PHOTOMETRIC_CODES))
    return words


def object_classes(header: Header) -> dict[str, Term]:
    """In each row, the verdict of the best column that has one."""
    named = (classes_in(header, name, alias) for alias in _NAMES for name in header.called(alias))
    found = first(*named, _coded(header.find("refExtendedness", "i_extendedness_value"), _EXTENDEDNESS_CODES))
    return {"object_class": found} if found else {}
