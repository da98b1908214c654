"""Every quantity that a table can give. Its names, unit, range and usual mistakes all follow from its record."""

import math
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from hifrac.cosmology import LIGHT_SPEED_KMS
from hifrac.galaxies.bands import BANDS, INPUT_COLOURS, LUMINOSITY_BANDS


class Mistake(NamedTuple):
    """A range that a whole column cannot lie in, and the likely cause.

    The text may hold `{column}`, as a shell needs it, and `{declare}`, an option that a unit and `]'` complete.
    """

    low: float
    high: float
    cause: str
    fewest_rows: int = 1  # Even so, one row speaks only for a table that has no other.
    share: float = 0.9
    is_outside: bool = False  # The mistake is to lie outside the range, on either side.

    def explained(self, key: str, column: str) -> str:
        return self.cause.format(column=shlex.quote(column), declare=f"--column '{key}={column} [")


@dataclass(frozen=True)
class Quantity:
    """An input, under the name that `--column` takes. `NAME_err` is its 1σ error."""

    name: str
    possible: tuple[float, float]  # A value outside is ignored, and its row flagged.
    unit: str | None = None  # that a declared one is converted to; for a logarithm, its argument's
    form: Literal["linear", "angle", "logarithm", "magnitude", "apparent magnitude", "class"] = "linear"
    distance_power: int = 0  # for a table that assumes another H0
    stem: str | None = None  # the name without its unit
    aliases: tuple[str, ...] = ()  # other catalogues' names, best first
    mistakes: tuple[Mistake, ...] = ()
    replaces: tuple[str, ...] = ()  # inputs that no longer apply once the user names a column for this one
    is_hi: bool = False
    guesses: tuple[str, ...] = ()  # names that have other meanings too, which are read if most values are `usual`
    guesses_with_unit: tuple[str, ...] = ()  # likewise, but only if the column declares this quantity's own unit
    resembles: str = ""  # a pattern for names that are not read, but offered if most values are `usual`
    usual: tuple[float, float] | None = None  # where that is narrower than what is possible
    same_as: tuple[str, ...] = ()  # inputs that tell the same, beside which it is neither guessed nor offered
    tolerance: float = 0  # within which two columns for it, as a join's, agree

    def is_given_by(self, inputs: Collection[str]) -> bool:
        return any(name in inputs for name in (self.name, *self.same_as))


_KINDS_OF_MAGNITUDE = "petro|c?model|auto|kron|sersic|tot(al)?|sdss|ab|dered"


def _apparent(name: str, band: str, replaces: tuple[str, ...] = ()) -> Quantity:
    absolute = f"absmag_{band if band in LUMINOSITY_BANDS else 'r'}"
    mistakes = (
        Mistake(-40, -5, f"they look like absolute magnitudes. Use --column {absolute}={{column}}"),
        Mistake(40, math.inf, "they look like fluxes. Declare their unit, as in {declare}nanomaggy]'"),
    )
    # A capital letter may be Johnson's.
    resembles = (
        f"(?-i:^{band}mag|_{band}_?mag)|^{band}_.*mag|mag.*_{band}(?![a-z])|(sdss|^flux)_?{band}$"
        f"|^{band}_?({_KINDS_OF_MAGNITUDE})$|^({_KINDS_OF_MAGNITUDE})_?(mag)?_?(?-i:{band})(mag)?$"
    )
    return Quantity(
        name, (1, 35), form="apparent magnitude", mistakes=mistakes, replaces=replaces,
        resembles=resembles if name.startswith("mag") else "", usual=(7, 26),
    )  # fmt: skip


def _absolute(band: str) -> Quantity:
    return Quantity(
        f"absmag_{band}", (BANDS[band].brightest_absmag, -4), None, "magnitude", 2,
        aliases=(f"abs{band}mag", f"{band}_absmag"),
        mistakes=(Mistake(3, 40, f"they look like apparent magnitudes. Use --column mag_{band}={{column}}"),),
        resembles=f"abs.*(?<![a-z])(?-i:{band})$|^(?-i:M_?{band}_|{band}.*abs)", same_as=("mag_r", "mag_i", "absmag_r"),
    )  # fmt: skip


_REDDENINGS = ("ebv", *(f"ext_{band}" for band in BANDS))


def _extinction(band: str) -> Quantity:
    """2MASS's `K.ext` is an extrapolated magnitude. An `A_V` may be dust within the galaxy, so it is only offered."""
    aliases = (f"extinction_{band}",) if band in "jhk" else (f"extinction_{band}", f"{band}_ext")
    return Quantity(
        f"ext_{band}", (0, 30), form="magnitude", aliases=aliases,
        resembles=f"^(?-i:A)_?{band}$" if band in "bvr" else "", usual=(0, 3), same_as=_REDDENINGS,
    )  # fmt: skip


def _log_mass(
    name: str, possible: tuple[float, float], aliases: tuple[str, ...], is_hi: bool, **names: Any
) -> Quantity:
    mistakes = (
        Mistake(100, math.inf, "they look like linear masses. Declare their unit, as in {declare}solMass]'"),
        Mistake(-5, 2.5, "they look like a ratio or a mass in other units, not log10 of solar masses"),
    )
    replaces = ("log_mhi_distance_mpc",) if is_hi else ("log_mstar_distance_mpc", "log_mstar_offset_dex")
    return Quantity(name, possible, "solMass", "logarithm", 2, None, aliases, mistakes, replaces, is_hi, **names)


_SHAPES = ("axis_ratio", "ellipticity", "inclination_deg")
_MAJOR, _DIAMETERS = ("r50_major_arcsec", "r50_major_kpc"), ("d25_arcsec", "d25_kpc")
_SAME_VELOCITY_KMS = 150  # above the errors of two spectra, and below most changes of frame
_DISTANCES_MPC = (0.01, 3e5)
_TOTALS = tuple(f"total_mag_{band}" for band in LUMINOSITY_BANDS)
_RECORDS = (
    Quantity(
        "ra", (-360, 360), "deg", "angle",
        aliases=("_RAJ2000", "RAJ2000", "RAdeg", "RA_ICRS", "right_ascension", "objra", "ALPHA_J2000", "target_ra",
                 "ra2000", "coord_ra", "al2000", "RAh", "RAhr"),
        mistakes=(Mistake(360, math.inf, "right ascension cannot exceed 360°. Write hhmmss as hh:mm:ss", 3),),
        resembles="^ra(?![a-z])|^ra(cen|deg)|_ra$",
    ),
    Quantity(
        "dec", (-90, 90), "deg", "angle",
        aliases=("_DEJ2000", "DEJ2000", "DECJ2000", "DEdeg", "DECdeg", "DE_ICRS", "declination", "objdec",
                 "DELTA_J2000", "target_dec", "DE", "decl", "de2000", "dec2000", "coord_dec"),
        mistakes=(Mistake(90, math.inf, "declination cannot exceed 90°. Are ra and dec swapped?", 3),),
        resembles="^dec(?![a-z])|^dec(cen|deg)|_dec$",
    ),
    Quantity(
        "redshift", (-0.02, 20), replaces=("cz_kms",),
        aliases=("z_spec", "spec_z", "zsp", "z_helio", "z_hel", "Redshift (z)"),
        mistakes=(Mistake(12, math.inf, "they look like velocities in km/s. Use --column cz_kms={column}"),),
        resembles="^z(?!.*(mag|warn|met|sun|conf|qual))|redshift|(spec|photo?|best|sdss|ned)_?z$",
        usual=(0, 0.5), same_as=("cz_kms",), tolerance=_SAME_VELOCITY_KMS / LIGHT_SPEED_KMS,
    ),
    Quantity(
        "cz_kms", (-6000, 6e6), "km/s", stem="cz", replaces=("redshift",),
        aliases=("cz_helio", "cz_hel", "v_helio", "v_hel", "HRV", "RVel", "velocity"),
        mistakes=(
            Mistake(0, 1, "they look like redshifts. Use --column redshift={column}"),
            Mistake(3e5, math.inf, "they look like m/s. Declare their unit, as in {declare}m/s]'"),
        ),
        guesses=("recession_velocity", "radial_velocity", "v_h", "v_sys", "v", "v_opt", "v_rad"),
        resembles="^v_?(r|h|lg|ls.?|gsr|cmb|opt|los.*|vir)?$|cz|velo(?!.*disp)|v_?(hel|sys)",
        usual=(400, 1e5), same_as=("redshift",), tolerance=_SAME_VELOCITY_KMS,
    ),
    Quantity(
        "distance_mpc", _DISTANCES_MPC, "Mpc", distance_power=1, stem="distance", aliases=("dist",),
        replaces=("distance_modulus", "is_flow_distance"),
        mistakes=(Mistake(2e4, math.inf, "they look like kpc or pc. Declare their unit, as in {declare}kpc]'", 3),),
        guesses=("best_dist", "dist_best", "Dis", "dmean"), guesses_with_unit=("D", "D_L"),
        resembles="dist(?!.*mod)|mpc|^d(_?l(um)?)?$", usual=(0.3, 1000),
    ),
    Quantity(
        "distance_modulus", (15, 50), None, "magnitude", -2, replaces=("distance_mpc", "is_flow_distance"),
        aliases=("dist_mod", "modbest"), guesses=("DM", "m-M", "modulus"),
        mistakes=(Mistake(50, math.inf, "they look like distances. Use --column distance_mpc={column}"),),
        resembles="modul|^mod[0z]|d_?mod", usual=(20, 42), same_as=("distance_mpc",),
    ),
    # 1 where the distance may be only the redshift's, through a model of the flow, and so gives way to a group's.
    Quantity("is_flow_distance", (0, 1)),
    *(_apparent(f"mag_{band}", band, _TOTALS if band in LUMINOSITY_BANDS else ()) for band in BANDS),
    *(_apparent(f"total_mag_{band}", band) for band in LUMINOSITY_BANDS),
    *map(_extinction, BANDS),
    Quantity(
        "ebv", (0, 10), form="magnitude", aliases=("E(B-V)", "ebv_sfd", "ebv_sfd98"),
        resembles="(^|_)ebv", usual=(0, 2), same_as=_REDDENINGS,
    ),
    *map(_absolute, LUMINOSITY_BANDS),
    *(
        Quantity(
            name, colour.possible, form="magnitude", aliases=(f"{colour.blue}_minus_{colour.red}",),
            mistakes=(Mistake(10, 40, "they look like magnitudes, not colours", 3),),
        )
        for name, colour in INPUT_COLOURS.items()
    ),
    Quantity(
        "r50_arcsec", (0.02, 1e4), "arcsec", stem="r50", replaces=("r50_kpc",),
        mistakes=(Mistake(0, 0.05, "they look like degrees. Declare their unit, as in {declare}deg]'", 3),),
        resembles="(^|_|petro?)r_?50(?!.*_[ugiz]$)|^r_?e(ff)?$|half.?light", usual=(0.5, 300), same_as=("r50_kpc",),
    ),
    Quantity("r90_arcsec", (0.02, 3e4), "arcsec", stem="r90", replaces=("r90_kpc",)),
    Quantity("r50_kpc", (0.005, 200), "kpc", distance_power=1, stem="r50", replaces=("r50_arcsec",)),
    Quantity("r90_kpc", (0.005, 600), "kpc", distance_power=1, stem="r90", replaces=("r90_arcsec",)),
    Quantity("r50_major_arcsec", (0.02, 1e4), "arcsec", stem="r50_major", replaces=_MAJOR, same_as=_MAJOR),
    Quantity("r50_major_kpc", (0.005, 200), "kpc", distance_power=1, stem="r50_major", replaces=("r50_major_arcsec",)),
    Quantity(
        "d25_arcsec", (1, 5e4), "arcsec", stem="d25", replaces=_DIAMETERS, same_as=_DIAMETERS,
        mistakes=(Mistake(0, 4, "they look like arcminutes. Declare their unit, as in {declare}arcmin]'", share=0.6),),
    ),
    Quantity("d25_kpc", (0.02, 600), "kpc", distance_power=1, stem="d25", replaces=_DIAMETERS),
    Quantity("t_type", (-7, 11.5)),
    Quantity(
        "axis_ratio", (0.01, 1.0001), aliases=("b/a", "axial_ratio", "b_over_a"),
        mistakes=(Mistake(1, math.inf, "they look like a/b or an inclination, and it must be b/a", 3),),
        replaces=_SHAPES, resembles="ax.*rat|(?<![a-z])(ba|ab|q)(?![a-z])|(exp|dev)ab", same_as=_SHAPES,
    ),
    Quantity("ellipticity", (0, 0.99), replaces=_SHAPES, resembles="ellip(?!se)|^ell$", same_as=_SHAPES),
    Quantity(
        "inclination_deg", (0, 90), "deg", replaces=_SHAPES, guesses=("inclination", "incl", "inc"),
        mistakes=(Mistake(0, 1.6, "they look like radians or cosines. For radians, use {declare}rad]'", 3),),
        resembles="incl(?!u)", usual=(5, 90.1), same_as=_SHAPES,
    ),
    _log_mass(
        "log_mstar", (3, 13), ("lgMstar", "log10_mstar", "logMs", "log_stellar_mass", "mstar", "stellar_mass"), False,
        guesses=("mass_stellar",), usual=(5, 12.3),
        resembles="^(?!.*(hi|h2|gas|halo|dust|bh|dyn|bar|vir|200|mh|group|grp))"
        "(.*((?<![2t])mass|m_?st(ar|el))|l(o?g|og10)_?m(_|$))",
    ),
    Quantity(
        "log_sfr", (-8, 4), "solMass/yr", "logarithm", 2, aliases=("lgSFR", "log10_sfr", "logSFRSED"),
        mistakes=(
            Mistake(4, math.inf, "they look like linear rates, and it must be log10 of solar masses a year", 3),
            Mistake(-16, -8, "they look like specific rates. Add log_mstar to them", 3),
        ),
        resembles="(?<!s)sfr(?!age)", usual=(-5, 3),
    ),
    _log_mass("log_mhi", (2, 12.5), ("log10_mhi", "mhi"), True,
              guesses=("logHI", "mass_HI", "HI_mass", "log_HI_mass"),
              resembles="m_?hi(?!.*(lim|_p\\d|mean|std|best|pred))|hi_?mass", usual=(5, 11.5)),
    _log_mass("log_mhi_limit", (2, 13), (), True,
              resembles="(m_?hi|(?<![a-z])hi_).*(lim|ul$)|^up(per)?_?lim", usual=(5, 11.5)),
    # Flags that say which of the HI masses are upper limits.
    Quantity("hi_upper_limit", (0, 1), form="class", is_hi=True),
    Quantity("hi_detected", (0, 1), form="class", is_hi=True),
    Quantity("object_class", (0, 1), form="class"),  # 1 for a star or a quasar
    # The luminosity distances that a catalogue assumed for its masses, from which they are moved to ours.
    Quantity("log_mhi_distance_mpc", _DISTANCES_MPC, "Mpc", distance_power=1, is_hi=True),
    Quantity("log_mstar_distance_mpc", _DISTANCES_MPC, "Mpc", distance_power=1),
    # Takes log_mstar to the MPA-JHU scale for the model alone, so that an HI survey keeps its own gas fractions.
    Quantity("log_mstar_offset_dex", (-1, 1)),
)  # fmt: skip
QUANTITIES = {quantity.name: quantity for quantity in _RECORDS}
_ERRORS = {
    f"{q.name}_err": Quantity(
        f"{q.name}_err",
        (0, 1e6),
        unit=None if q.form == "logarithm" else q.unit,
        distance_power=q.distance_power if q.form == "linear" else 0,
        is_hi=q.is_hi,
    )
    for q in _RECORDS
    if q.form != "class"
}
INPUTS = QUANTITIES | _ERRORS
MAGNITUDES = frozenset(q.name for q in _RECORDS if q.form == "apparent magnitude")
ABSOLUTE_MAGNITUDES = frozenset(f"absmag_{band}" for band in LUMINOSITY_BANDS)
# The bands of each magnitude and colour.
BANDS_OF = {key: (key.rpartition("_")[2],) for key in sorted(MAGNITUDES | ABSOLUTE_MAGNITUDES)} | {
    name: (colour.blue, colour.red) for name, colour in INPUT_COLOURS.items()
}
HI_INPUTS = frozenset(name for name, quantity in INPUTS.items() if quantity.is_hi)
# Beside the inputs, and never a table's own: 1 where a distance that is not taken on trust contradicts the redshift.
DISTANCE_CONFLICT = "distance_conflict"
# Likewise: places in SYSTEMS and APERTURES; the power of 1 + z that the user set; and 1 to ignore the surroundings.
PHOTOMETRY, APERTURE, EVOLUTION, NO_ENVIRONMENT = "photometry", "aperture", "evolution", "no_environment"
# Likewise: 1 where HI masses that state no distance are at ours already, as after a match.
HI_IS_PLACED = "hi_is_placed"
