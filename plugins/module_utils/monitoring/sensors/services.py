# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The systemd units that the inventory says must be active."""

from __future__ import annotations

from ...common.errors import HostError
from .base import TIMEOUT_SECONDS, Context, Parts, Sensor, known


def _read(context: Context) -> Parts:
    units = list(dict.fromkeys(context.options.required_services))
    if not units:
        return {}
    ended = context.host.run(["systemctl", "is-active", "--", *units], TIMEOUT_SECONDS)
    states = ended.stdout.split()
    if len(states) != len(units):
        raise HostError(f"{ended.describe('systemctl')}; check fleethealth_required_services")
    return {unit: known(state=state) for unit, state in zip(units, states)}


SENSORS = (Sensor("services", _read),)
