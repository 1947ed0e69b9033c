"""What a check is shown of one part of a machine."""

from collections.abc import Mapping
from dataclasses import dataclass

from fleethealth.core.model import Machine, Sample, Value

# A check says what is wrong, or GOOD, or None where the reading tells nothing or lies between its two limits.
Finding = str | bool | None
GOOD = True


class UnknownError(Exception):
    """The part lacks a value that the check needs, so the reading is neither good nor bad."""


@dataclass(slots=True)
class Reading:
    machine: Machine
    sensor: str
    sample: Sample
    # The sensor's last sample in the same boot.
    previous: Sample | None
    # Of the machines of its kind, how many have each version of each thing.
    fellows: Mapping[str, Mapping[str, int]]
    name: str
    values: Mapping[str, Value]
    limit: float = 0
    # Its last reading was bad, or its condition stands.
    was_bad: bool = False

    def number(self, key: str, default: float | None = None) -> float:
        value = self.values.get(key, default)
        if value is None or isinstance(value, str):
            raise UnknownError
        return value

    def text(self, key: str, default: str | None = None) -> str:
        value = self.values.get(key, default)
        if value is None:
            raise UnknownError
        return str(value)

    def earlier(self, key: str) -> Value | None:
        return self.previous.parts.get(self.name, {}).get(key) if self.previous else None

    def rise(self, key: str, default: float | None = None) -> float:
        """Of a counter since the last reading. One that has fallen was reset."""
        now, before = self.values.get(key), self.earlier(key)
        if isinstance(now, int | float) and isinstance(before, int | float):
            return max(now - before, 0)
        if default is None:
            raise UnknownError
        return default

    @property
    def seconds(self) -> float:
        """Since the last reading, by the machine's own clock where that is known."""
        now, before = self.sample, self.previous
        if before is None:
            raise UnknownError
        passed = now.at - before.at if now.uptime is None or before.uptime is None else now.uptime - before.uptime
        if passed <= 0:
            raise UnknownError
        return passed

    def rate(self, key: str) -> float:
        """A counter's rise in a second. One that the part lacks has none."""
        return self.rise(key, 0) / self.seconds

    def first(self, key: str) -> float:
        """A counter as it was first read in this boot, or 0 if it has been reset since."""
        known = self.machine.best.setdefault(f"{self.sensor} at first", {}).setdefault(self.name, {})
        value = self.number(key)
        known[key] = value if self.earlier(key) is None else min(value, known.get(key, value))
        return known[key]

    def best(self, key: str, at_first: float = 0) -> float:
        """The most that the part has ever shown, unless a person has since accepted less."""
        value, known = self.number(key), self.machine.best.setdefault(self.sensor, {}).setdefault(self.name, {})
        best = known[key] = max(value, known.get(key, at_first))
        return best
