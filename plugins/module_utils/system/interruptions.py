# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Lets an action that must put things back outlive the hang-up or TERM that ends its controller."""

from __future__ import annotations

import signal
import time

_received: list[int] = []


def defer() -> None:
    for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda received, _frame: _received.append(received))


def sleep(seconds: float) -> bool:
    """False if a signal cut it short."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        if _received:
            return False
        time.sleep(min(0.2, max(deadline - time.monotonic(), 0)))
    return True
