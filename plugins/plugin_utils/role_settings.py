# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The settings that roles use, read without the Python package fleethealth.

role_settings.json has each one's reader, default and limits. `make docs` writes it from the controller's model.
"""

from __future__ import annotations

import json
import operator
from pathlib import Path
from typing import Any

from . import setting_readers

SETTINGS: dict[str, dict[str, Any]] = json.loads(Path(__file__).with_suffix(".json").read_text("utf-8"))
_BOUNDS = {"gt": "greater than", "ge": "at least", "lt": "less than", "le": "at most"}


def resolve(name: str, given: object) -> Any:
    """The value of the setting `name`, which has no prefix. Raises ValueError for one that is not valid."""
    setting = SETTINGS[name]
    if given is None and setting["default"] is None:
        return None
    value = getattr(setting_readers, setting["reader"])(given)
    if "choices" in setting and value not in setting["choices"]:
        raise ValueError(f"must be one of {', '.join(setting['choices'])}")
    for bound, words in _BOUNDS.items():
        if bound in setting and not getattr(operator, bound)(value, setting[bound]):
            raise ValueError(f"must be {words} {setting[bound]}")
    return value
