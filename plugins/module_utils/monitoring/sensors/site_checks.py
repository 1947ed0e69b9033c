# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The site's own checks: NHC, `dcgmi health`, or any command that exits as a Nagios plugin does."""

from __future__ import annotations

import functools
import re
from typing import Any, Mapping

from ...common.errors import HostError
from ...system.host import Completed
from .base import Context, Parts, Sensor, known

_NAGIOS: dict[int | None, str] = {0: "ok", 1: "warning", 2: "critical"}
# In its table, or its JSON.
_DCGM_OVERALL = re.compile(r"Overall Health\W+(?:value\W+)?(Healthy|Warning|Failure)")
_DCGM = {"Healthy": "ok", "Warning": "warning", "Failure": "critical"}
# NHC would otherwise drain the node itself, outside the budget and in any mode.
_NHC_ENVIRONMENT = {"MARK_OFFLINE": "0"}
MAX_OUTPUT = 300


def _status(form: str, ended: Completed) -> str | None:
    if form == "dcgm":
        overall = _DCGM_OVERALL.search(ended.stdout)
        return _DCGM[overall[1]] if overall else None
    if form == "nhc":
        return None if ended.status is None else "critical" if ended.status else "ok"
    return _NAGIOS.get(ended.status)


def _output(form: str, ended: Completed) -> str:
    text = f"{ended.stdout}\n{ended.stderr}".strip()
    if form == "dcgm":
        text = re.sub(r'[|+{}"]|[-=]{2,}|->', " ", text)
    elif form == "nagios":  # the rest is detail and performance data
        text = text.partition("\n")[0].partition("|")[0]
    return " ".join(text.split())[:MAX_OUTPUT]


def _read(name: str, check: Mapping[str, Any], context: Context) -> Parts:
    form = check["format"]
    variables = _NHC_ENVIRONMENT if form == "nhc" else None
    ended = context.host.run(check["command"], check["timeout_seconds"], variables=variables)
    status = _status(form, ended)
    if status is None:
        raise HostError(f"{ended.describe(name)}; run it by hand, or correct fleethealth_checks")
    return {name: known(status=status, output=None if status == "ok" else _output(form, ended) or None)}


def sensors_for(checks: Mapping[str, Mapping[str, Any]]) -> list[Sensor]:
    return [
        Sensor(
            f"check:{name}",
            functools.partial(_read, name, check),
            is_slow=True,
            every_seconds=check["every_seconds"],
            # It is ended at its own timeout, and this leaves it the time to say so.
            timeout_seconds=check["timeout_seconds"] + 1,
            may_use_gpu=True,
        )
        for name, check in checks.items()
    ]
