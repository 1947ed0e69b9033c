"""What a machine's sensors read."""

from dataclasses import dataclass, field
from typing import Any

Value = float | str
# Each is a Value, as has been checked on arrival.
Parts = dict[str, dict[str, Any]]


@dataclass(slots=True)
class Sample:
    """One sensor's reading of a machine: for each part, such as a GPU or a port, its values by name."""

    at: float
    parts: Parts = field(default_factory=dict)
    # A counter is compared only within one boot. None for what is read from outside the machine.
    boot_id: str | None = None
    uptime: float | None = None
    # Why the sensor gave nothing.
    error: str | None = None


@dataclass(slots=True)
class KeptSample:
    """A sample that counted towards raising or clearing a condition. It is kept for a replay."""

    machine: str
    sensor: str
    sample: Sample
    previous: Sample | None


@dataclass(slots=True)
class Census:
    """What a machine has added to the fleet's count of versions."""

    # Which count that was.
    count: str
    model: str
    versions: dict[str, str]
