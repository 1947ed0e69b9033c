"""Wording shared by everything that writes for people."""

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.values import printable

__all__ = ["counted", "duration", "printable"]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"


def duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.0f} {unit}"
    return f"{max(seconds, 0):.0f} s"
