# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""What a sensor is. It reads, and judges nothing: the limits are the controller's."""

from __future__ import annotations

from typing import Any, Callable, Dict, Mapping, NamedTuple, Sequence, Union

from ...common import defaults
from ...common.errors import HostError
from ...hardware.nvidia_smi import NvidiaSmi
from ...system.host import Host

# For each part of the machine, its values by name. Empty where the machine has no such part.
Parts = Dict[str, Dict[str, Union[float, str]]]
TIMEOUT_SECONDS = 10


class UnavailableError(HostError):
    """The machine may have what the sensor watches, and it cannot be read. The message ends with the fix."""


class SensorOptions(NamedTuple):
    required_services: Sequence[str] = ()
    checks: Mapping[str, Mapping[str, Any]] = {}
    skip_sensors: Sequence[str] = ()
    slow_sensor_seconds: float = defaults.SLOW_SENSOR_SECONDS


class Context(NamedTuple):
    host: Host
    facts: Mapping[str, Any]
    options: SensorOptions
    smi: NvidiaSmi

    @property
    def is_jetson(self) -> bool:
        return self.facts["platform"] in ("thor", "orin")


class Sensor(NamedTuple):
    name: str
    read: Callable[[Context], Parts]
    # It is read only every `slow_sensor_seconds`, or `every_seconds` if it has that.
    is_slow: bool = False
    every_seconds: float | None = None
    timeout_seconds: float = TIMEOUT_SECONDS
    # It is read once the driver has answered the survey's query, while no action can start.
    needs_driver: bool = False
    # It uses the answer to that query, if there was one.
    follows_probe: bool = False
    # It may open the GPU, so it is not read on a machine that is being drained or is out.
    may_use_gpu: bool = False


def integer(host: Host, path: str) -> int | None:
    text = host.read_optional(path) or ""
    return int(text) if text.lstrip("-").isdecimal() and len(text) < 20 else None


def known(**values: float | str | None) -> dict[str, float | str]:
    """Those that could be read."""
    return {name: value for name, value in values.items() if value is not None}
