# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a BMC says, in one form for IPMI and Redfish. A part in good order is at most a name."""

from __future__ import annotations

import re
from collections import Counter
from typing import Iterable, NamedTuple, Sequence

from ...common.values import printable
from ..sensors.base import Parts

FAN, SUPPLY, BATTERY, BOARD = "fan", "power supply", "battery", "board"
MAX_COMPONENTS = 200
# Among the voltages.
OF_A_BATTERY = re.compile(r"batt|v_?bat|(?<![a-z])bat(?![a-z])", re.I)
# It adds up fans that each have a sensor of their own.
_SUMS = re.compile(r"total|summary|average|(?<![a-z])(sum|avg|tot|all)(?![a-z])", re.I)
_GROUPS = {FAN: "fans", SUPPLY: "power supplies"}


class Component(NamedTuple):
    kind: str
    name: str
    # Tells it from another of the same name.
    place: str
    # None where its sensor does not tell.
    is_fitted: bool | None = None
    # In the BMC's words.
    trouble: str | None = None
    # Only for a sensor of redundancy.
    is_redundant: bool | None = None


def plain(text: object, most: int = 60) -> str:
    return printable(" ".join(str(text).split()))[:most]


def _named(components: Sequence[Component]) -> Iterable[tuple[str, Component]]:
    times = Counter(each.name for each in components)
    for each in components:
        is_clear = each.name and times[each.name] == 1
        yield plain(each.name if is_clear else f"{each.name} ({each.place})"), each


def parts_of(components: Sequence[Component]) -> Parts:
    counted = [each for each in components if each.is_redundant is not None or not _SUMS.search(each.name)]
    parts: Parts = {group: {} for group in _GROUPS.values()}
    for name, each in _named(counted):
        if each.is_redundant is not None:
            bays = [other.is_fitted for other in counted if other.kind == each.kind and other.is_fitted is not None]
            parts[name] = {"of": each.kind, "redundant": int(each.is_redundant)}
            parts[name].update(fitted=sum(bays), empty_bays=bays.count(False))
        elif each.is_fitted and each.kind in _GROUPS and len(parts[_GROUPS[each.kind]]) < MAX_COMPONENTS:
            parts[_GROUPS[each.kind]][name] = 1
        if each.trouble and each.is_fitted is not False and len(parts) < MAX_COMPONENTS:
            kind = {} if each.is_redundant is not None else {"kind": each.kind}
            parts.setdefault(name, {}).update(kind, says=plain(each.trouble, 200))
    return parts
