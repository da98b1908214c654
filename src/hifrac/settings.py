"""YAML files of settings: recipes, the paper's configuration, telescopes, surveys and catalogues' conventions."""

import os
from collections import Counter
from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ConfigDict, TypeAdapter, ValidationError

from hifrac.errors import HifracError
from hifrac.progress import notes

MAX_FILE_BYTES = 100_000
SETTINGS_VERSION = 1


class Settings(BaseModel):
    """The base of every record that is read from a YAML file. It is immutable, and refuses an unknown key."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def find_settings(given: str | os.PathLike, presets: Mapping[str, Path], kind: str) -> Path:
    """Return the file of the preset with this name, or else the user's own file. `kind` names it in the error."""
    path = presets.get(str(given).strip().lower(), Path(given).expanduser())
    if not path.is_file():
        raise HifracError(f"Unknown {kind} {str(given)!r}. Give {', '.join(presets)}, or a YAML file.")
    return path


def read_yaml(path: Path, last_key_wins: bool = False, has_unique_inner_keys: bool = False) -> dict[str, Any]:
    """Return the file's mapping, with its outer keys in lower case. A repeated key is refused, or the last wins."""
    try:
        with path.open("rb") as file:
            text = file.read(MAX_FILE_BYTES + 1)
        if len(text) > MAX_FILE_BYTES:
            raise HifracError(f"{path} is over {MAX_FILE_BYTES:,} bytes, so is not a file of settings.")
        values = yaml.safe_load(text)
    except OSError as error:
        raise HifracError(f"Cannot read {path}: {error.strerror}.") from error
    except (yaml.YAMLError, RecursionError) as error:
        raise HifracError(f"{path} is not valid YAML: {error}") from None
    if values is None:
        return {}
    if not isinstance(values, dict):
        raise HifracError(f"{path} must hold keys and values, in lines of `key: value`.")
    # The parser lets the last of two like keys win in silence.
    document: Any = yaml.compose(text, yaml.SafeLoader)
    inner = [value for _, value in document.value if has_unique_inner_keys and isinstance(value, yaml.MappingNode)]
    keys = ((place, str(key.value).lower()) for place, node in enumerate([document, *inner]) for key, _ in node.value)
    for (_, key), count in Counter(keys).items():
        if count > 1 and last_key_wins:
            notes.warning("%s gives %s twice, and the last counts.", path, key)
        elif count > 1:
            raise HifracError(f"{path} gives {key} twice.")
    return {str(key).lower(): value for key, value in values.items()}


def validated(kind: Any, values: Mapping[str, Any], label: object) -> Any:
    """Return `values` as an instance of `kind`, or raise an error that names the file, `label`, and each mistake."""
    if isinstance(version := values.get("format_version"), int) and version > SETTINGS_VERSION:
        raise HifracError(f"{label} needs an upgrade: this hifrac reads up to `format_version: {SETTINGS_VERSION}`.")
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_python(values)
    except ValidationError as error:
        schema = adapter.json_schema()
        keys = {key for part in (schema, *schema.get("$defs", {}).values()) for key in part.get("properties", ())}
        # A list with a wrong item is also reported as too short, which only confuses.
        faults = [_explained(f, keys) for f in error.errors() if f["type"] != "too_short" or not f["input"]]
        raise HifracError(f"{label} cannot be used.\n  " + "\n  ".join(faults)) from None


def _explained(fault: Any, keys: set[str]) -> str:
    """Return one of pydantic's errors as a line for the user. `keys` are the valid ones, to suggest from."""
    place = ".".join(str(part) for part in fault["loc"] if part != "[key]")
    if fault["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        close = get_close_matches(str(fault["loc"][-1]), sorted(keys - {fault["loc"][-1]}), 1)
        return f"{place}: there is no such key" + (f"; did you mean {close[0]}?" if close else "")
    if fault["type"] == "missing":
        return f"{place} is missing"
    if fault["type"] == "value_error":
        return f"{place}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
    return f"{place}: {fault['msg']}, not {str(fault['input'])[:60]!r}"
