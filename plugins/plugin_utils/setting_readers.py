# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Turns a setting as people write it into its value.

The controller's model and the roles both read settings with these, so they need only the standard library.
Each raises ValueError with a message that does not quote the value, which may be a secret.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from ..module_utils.common.sensor_settings import SENSORS, checked_site_checks
from ..module_utils.common.values import as_argv, as_names, as_switch_or_path

Reader = Callable[[Any], Any]

# The default ladder, which `make docs` writes from the controller's table of step kinds.
RUNGS = tuple(json.loads(Path(__file__).with_name("role_settings.json").read_text("utf-8"))["ladder"]["default"])
# Each setting that has an older name, which still works.
OLD_NAMES = {
    "burn_in_min_mhz": "burn_in_least_mhz",
    "burn_in_min_share": "burn_in_least_share",
    "burn_in_max_celsius": "burn_in_most_celsius",
}
_SWITCHES = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False),
}


def require_agreement(name: str, value: object, old_name: str, old_value: object) -> None:
    """For a number that is given under both its names."""
    with contextlib.suppress(ValueError):
        value, old_value = read_number(value), read_number(old_value)
    if value != old_value:
        raise ValueError(f"{old_name} is the old name of {name}, and the two differ; remove {old_name}")


def read_switch(value: object) -> bool:
    try:
        return _SWITCHES[str(value).strip().lower()]
    except KeyError:
        raise ValueError("must be true or false") from None


def read_number(value: object) -> float:
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        with contextlib.suppress(ValueError, OverflowError):
            return float(value)
    raise ValueError("must be a number")


def read_integer(value: object) -> int:
    number = read_number(value)
    if not number.is_integer():
        raise ValueError("must be a whole number")
    return int(number)


def read_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError("must be text; put it in quotes")
    return str(value)


def read_word(value: object) -> object:
    """One of a few choices. The caller, which knows them, refuses anything else."""
    return value.strip().lower() if isinstance(value, str) else value


def _list_of(value: object, read: Reader) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise ValueError("must be a list")
    try:
        return [read(item) for item in value]
    except ValueError as error:
        raise ValueError(f"each item {error}") from None


def _mapping_of(value: object, read: Reader, read_key: Reader = read_text) -> dict[Any, Any]:
    if not isinstance(value, Mapping):
        raise ValueError("must be a mapping")
    try:
        return {read_key(key): read(item) for key, item in value.items()}
    except ValueError as error:
        raise ValueError(f"in each entry, {error}") from None


def _record_of(value: object, readers: Mapping[str, Reader]) -> dict[str, Any]:
    """A key with no reader is kept as it is."""
    record = _mapping_of(value, lambda item: item)
    for key in (key for key in readers if record.get(key) is not None):
        try:
            record[key] = readers[key](record[key])
        except ValueError as error:
            raise ValueError(f"{key}: {error}") from None
    return record


def read_names(value: object) -> list[str]:
    return _list_of(as_names(value), read_text)


def read_command(value: object) -> list[str]:
    if isinstance(value, str) and "\N{NO-BREAK SPACE}" in value:
        raise ValueError("has a no-break space, which parts no words; type an ordinary one, or give a list")
    return _list_of(as_argv(value), read_text)


def read_phrases(value: object) -> list[str]:
    """Only commas part them, since each may hold spaces."""
    return _list_of([part.strip() for part in value.split(",")] if isinstance(value, str) else value, read_text)


def read_text_mapping(value: object) -> dict[str, str]:
    return _mapping_of(value, read_text)


def read_switch_or_path(value: object) -> bool | str:
    given = as_switch_or_path(value)
    return given if isinstance(given, str) else read_switch(given)


def read_links(value: object) -> dict[str, list[str]]:
    if isinstance(value, str):
        value = [name.strip() for name in value.split(",") if name.strip()]
    if isinstance(value, list | tuple):
        return {name: [] for name in _list_of(value, read_text)}
    if isinstance(value, Mapping):
        return _mapping_of(value, lambda interfaces: read_names(interfaces or ()))
    raise ValueError("must be a link's name, or a mapping from links' names to lists of interfaces")


def read_ladder(value: object) -> list[object]:
    listed = as_names(value)
    names = [read_word(name) for name in listed] if isinstance(listed, list | tuple) else None
    if names is None or names != [rung for rung in RUNGS if rung in names]:
        raise ValueError(f"must list some of {', '.join(RUNGS)}, once each and in that order")
    return names


def read_xid_classes(value: object) -> dict[str, str]:
    """The numbers become text, as they do in JSON."""
    return _mapping_of(value, read_text, lambda xid: str(read_integer(xid)))


def read_patterns(value: object) -> list[dict[str, str]]:
    return _list_of(value, read_text_mapping)


def read_web_call(value: object) -> dict[str, Any]:
    readers: dict[str, Reader] = {"url": read_text, "method": read_text, "headers": read_text_mapping}
    return _record_of({"url": value} if isinstance(value, str) else value, readers)


def read_services(value: object) -> dict[str, dict[str, Any]]:
    readers: dict[str, Reader] = {
        **dict.fromkeys(("hosts", "run_on"), read_names),
        **dict.fromkeys(("stop", "start", "ready"), read_command),
        "ready_seconds": read_number,
    }
    return _mapping_of(value, lambda service: _record_of(service, readers))


def read_sensor_names(value: object) -> list[str]:
    names = [name.lower() for name in read_names(value)]
    if set(names) - SENSORS.keys():
        raise ValueError(f"must list some of {', '.join(SENSORS)}")
    return names


def read_site_checks(value: object) -> dict[str, dict[str, Any]]:
    return checked_site_checks(value)
