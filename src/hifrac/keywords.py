"""How a message names an option, so that it is right in Python and on the command line alike.

Every message is written for Python, with the keyword and an equals sign between backticks: "`hours=`" names an option,
and "`hours=10`" is something to paste. The command line passes all that it prints through `in_command_line_words`.
"""

import ast
import re
import shlex
from collections.abc import Mapping
from typing import Any

# Any other keyword's flag is its own name, with hyphens for underscores.
_IRREGULAR_FLAGS = {
    "columns": "--column",
    "features": "--feature",
    "hi_columns": "--hi-column",
    "output": "-o",
    "skip_cuts": "--skip-cut",
    "table_format": "--format",
}
_KEYWORD_IN_MESSAGE = re.compile(r"`([a-z][a-z0-9_]*)=([^`]*)`")


def keyword(name: str, value: Any) -> str:
    """Return a keyword argument as a message shows it, for a value that is known only at run time.

    Examples
    --------
    >>> print(keyword("columns", {"redshift": "z spec"}))
    `columns={'redshift': 'z spec'}`
    """
    literal = repr(value).replace("`", r"\x60")  # A backtick in a column's name must not end the keyword.
    return f"`{name}={literal}`"


def flag_for(name: str) -> str:
    """Return the command line's flag for a Python keyword."""
    return _IRREGULAR_FLAGS.get(name, "--" + name.replace("_", "-"))


def in_command_line_words(message: str) -> str:
    """Return the message with each keyword rewritten as the option to paste into a shell.

    Examples
    --------
    >>> in_command_line_words('Give `hours=`, `environment=False` or `columns={"redshift": "z spec"}`.')
    "Give --hours, --no-environment or --column 'redshift=z spec'."
    """
    return _KEYWORD_IN_MESSAGE.sub(lambda found: _as_option(*found.groups()), message)


def _as_option(name: str, literal: str) -> str:
    """Return one keyword as an option. A value that is no Python literal, such as NAME, is kept as it is written."""
    flag = flag_for(name)
    try:
        value = ast.literal_eval(literal)
    except (SyntaxError, ValueError):
        return f"{flag} {literal}".rstrip()
    if isinstance(value, bool):
        return flag if value else flag.replace("--", "--no-", 1)
    if isinstance(value, Mapping):
        return " ".join(f"{flag} {shlex.quote(f'{key}={item}')}" for key, item in value.items())
    values = value if isinstance(value, tuple) else [value]
    return shlex.join([flag, *map(str, values)])
