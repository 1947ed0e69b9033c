# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The systemd units that the inventory says must be active."""

from __future__ import annotations

import re

from ...common.errors import HostError
from .base import TIMEOUT_SECONDS, Context, Parts, Sensor, known


def _read(context: Context) -> Parts:
    units = list(dict.fromkeys(context.options.required_services))
    if not units:
        return {}
    argv = ["systemctl", "show", "--property=LoadState,ActiveState", "--", *units]
    ended = context.host.run(argv, TIMEOUT_SECONDS)
    loaded, active = (re.findall(rf"(?m)^{name}=(.*)$", ended.stdout) for name in ("LoadState", "ActiveState"))
    if not len(loaded) == len(active) == len(units):
        raise HostError(f"{ended.describe('systemctl')}; check fleethealth_required_services")
    states = (load if load == "not-found" and state != "active" else state for load, state in zip(loaded, active))
    return {unit: known(state=state) for unit, state in zip(units, states)}


SENSORS = (Sensor("services", _read),)
