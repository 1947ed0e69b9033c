"""Maintenance windows, written like `Mon-Fri 22:00-06:00`. Days are those on which a window opens."""

import re
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

_DAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_WINDOW = re.compile(r"([a-z,\s-]*?)\s*(\d{1,2}):([0-5]\d)\s*-\s*(\d{1,2}):([0-5]\d)")
_MINUTES_A_DAY = 1440
# The first Monday of Unix time.
A_MONDAY = 4 * 86400


class Window(NamedTuple):
    days: frozenset[int]
    opens: int
    minutes: int


def _day(word: str) -> int:
    return next(number for number, name in enumerate(_DAYS) if len(word) >= 3 and name.startswith(word))


@cache
def _parse(text: str) -> Window:
    mistake = ValueError(f"{text!r} is not a window; write it like 'Mon-Fri 22:00-06:00' or '02:00-04:00'")
    match = _WINDOW.fullmatch(text.strip().lower())
    if not match:
        raise mistake
    opens, closes = int(match[2]) * 60 + int(match[3]), int(match[4]) * 60 + int(match[5])
    if opens >= _MINUTES_A_DAY or closes > _MINUTES_A_DAY or opens == closes:
        raise mistake
    days: set[int] = set()
    try:
        for span in re.sub(r"\s*-\s*", "-", match[1] or "mon-sun").replace(",", " ").split():
            first, _dash, last = span.partition("-")
            days.update((_day(first) + later) % 7 for later in range((_day(last or first) - _day(first)) % 7 + 1))
    except StopIteration:
        raise mistake from None
    return Window(frozenset(days), opens, (closes - opens) % _MINUTES_A_DAY or _MINUTES_A_DAY)


def checked(value: object) -> object:
    windows = [value] if isinstance(value, str) else value
    for text in windows if isinstance(windows, list | tuple) else ():
        if not _parse(str(text)).days:
            raise ValueError(f"{text!r} has no day")
    return windows


def checked_zone(name: str | None) -> str | None:
    try:
        return name and ZoneInfo(name).key
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise ValueError("must be a time zone, like Europe/Berlin") from None


def seconds_until_open(windows: tuple[str, ...], zone: str | None, now: float) -> float:
    """0 inside a window, and where there are none."""
    if not windows:
        return 0
    # Arithmetic on local times follows the wall clock, so a window keeps its hours over a change to summer time.
    today = datetime.fromtimestamp(now, ZoneInfo(zone) if zone else None).replace(
        hour=0, minute=0, second=0, microsecond=0
    )
    waits = []
    for window in map(_parse, windows):
        for day in (today + timedelta(days=offset) for offset in range(-1, 9)):
            opens = day + timedelta(minutes=window.opens)
            if day.weekday() in window.days and now < (opens + timedelta(minutes=window.minutes)).timestamp():
                waits.append(max(opens.timestamp() - now, 0))
    return min(waits)
