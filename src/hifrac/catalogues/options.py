"""The options that say how to read a table. Every function and command that reads one takes them from here."""

import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping
from textwrap import indent
from typing import Any, TypedDict, TypeVar, cast

from hifrac.errors import unknown_name

Function = TypeVar("Function", bound=Callable[..., Any])


class OptionsBesideColumns(TypedDict, total=False):
    """The `ReadingOptions` but for `columns`, which a model's methods also take by position."""

    conventions: str | os.PathLike | None
    h0: float | None
    mass_scale: str | float | None
    photometry: str | None
    evolution: float | None
    environment: bool


class ReadingOptions(OptionsBesideColumns, total=False):
    """The keywords that say how to read a table.

    Parameters
    ----------
    columns : mapping of str to str, optional
        Read one of our inputs from this column, as in `columns={"redshift": "zspec"}`. An empty name switches the
        input off.
    conventions : str or path, optional
        Read the table as this known catalogue, such as "xgass", or by this YAML file.
    h0 : float, optional
        The H0 in km/s/Mpc that the table's distances, luminosities and masses assume, if not 70.
    mass_scale : str or float, optional
        The scale of the table's stellar masses, if not MPA-JHU's: a name such as "salpeter", or the dex to add.
    photometry : str, optional
        Whose filters u, g, r, i, z and y are: "sdss", "legacy", "lsst", "hsc", "ps1", or "johnson" for the Vega U, R
        and I. The default is SDSS's, unless the table's header shows otherwise.
    evolution : float, optional
        A predicted HI mass at fixed rest-frame properties goes as (1 + z) to this power; 0 is none. The default is a
        wide prior.
    environment : bool
        Place galaxies in the map of groups. With `environment=False`, their surroundings are taken as unknown.
    """

    columns: Mapping[str, str] | None


NO_OPTIONS: ReadingOptions = {}


def takes_reading_options(function: Function) -> Function:
    """Spell out the `**options` of a public function, so that `help` and the command line show each by name.

    The options join the function's signature, and take the place of the line `{reading options}` in its docstring.
    A keyword that is neither the function's nor an option raises a TypeError, as it would without `**options`.
    """
    signature = inspect.signature(function)
    parameters = {name: one for name, one in signature.parameters.items() if one.kind != one.VAR_KEYWORD}
    for name, kind in ReadingOptions.__annotations__.items():
        default = True if kind is bool else None
        option = inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
        parameters.setdefault(name, option)

    @functools.wraps(function)
    def checked(*arguments: Any, **keywords: Any) -> Any:
        for name in keywords.keys() - parameters.keys():
            raise TypeError(f"{function.__name__}() has no keyword {name}. {unknown_name(name, [*parameters])}")
        return function(*arguments, **keywords)

    descriptions = (inspect.getdoc(ReadingOptions) or "").partition("----------\n")[2]
    checked.__doc__ = re.sub(
        r"( *)\{reading options\}", lambda line: indent(descriptions, line[1]), checked.__doc__ or ""
    )
    checked.__annotations__ = ReadingOptions.__annotations__ | function.__annotations__
    checked.__signature__ = signature.replace(parameters=[*parameters.values()])  # type: ignore[attr-defined]
    return cast(Function, checked)
