# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Regular expressions from the settings, with a limit on the processor time that they take.

Python's `re` can backtrack for years, and only a signal stops it. A timer samples which pattern is running, which
costs a search no system call. Signals reach only the main thread, so a search in any other has no limit.
"""

from __future__ import annotations

import atexit
import os
import re
import signal
import threading
import time

# A pattern may take this long at once, and earns time back with the text that it gets through.
MAX_SECONDS = 2.0
SECONDS_PER_CHARACTER = 5e-6
SAMPLE_SECONDS = 0.05
# It changes only where a match starts, and multiplies the time of a search by the length of the text.
_LEADING_WILDCARD = r"\A((?:\(\?[aimsu]+\))?)\.\*\??(?![*+?{]|\(\?[#a-z])"


class PatternTimeout(TimeoutError):
    """No HostError, on which a reader of the log would try its next source and pass over the line."""

    def __init__(self, message: str) -> None:
        super().__init__(message)
        self.strerror = message


def can_limit_time() -> bool:
    return threading.current_thread() is threading.main_thread()


class _Sampler:
    """Its timer is set by a search, and runs out when it finds none running."""

    def __init__(self) -> None:
        self.running: TimedPattern | None = None
        self.started_at: float | None = None
        atexit.register(self.stop)  # Python drops its handlers as it exits, and the signal would then kill it
        os.register_at_fork(after_in_child=self.stop)

    def start(self) -> None:
        self.started_at = time.thread_time()
        signal.signal(signal.SIGVTALRM, self._sample)
        signal.setitimer(signal.ITIMER_VIRTUAL, SAMPLE_SECONDS)

    def stop(self) -> None:
        if self.started_at is not None:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        self.started_at = None

    def _sample(self, _number: int, _frame: object) -> None:
        started_at, self.started_at = self.started_at, None
        if self.running and started_at is not None:
            self.running.charge(time.thread_time() - started_at)
            self.start()


_sampler = _Sampler()


class TimedPattern:
    def __init__(self, pattern: str, setting: str, flags: int = 0, needs_span: bool = True) -> None:
        """Raises what `re.compile` does."""
        self.pattern, self._setting, self._compiled = pattern, setting, re.compile(pattern, flags)
        if not needs_span:
            self._compiled = re.compile(re.sub(_LEADING_WILDCARD, r"\1", pattern), flags)
        self._seconds_left, self._text = MAX_SECONDS, ""

    def search(self, text: str) -> re.Match[str] | None:
        """Raises PatternTimeout."""
        if not can_limit_time():
            return self._compiled.search(text)
        self._seconds_left += (len(text) + 1) * SECONDS_PER_CHARACTER
        try:
            self._text, _sampler.running = text, self
            if _sampler.started_at is None:
                _sampler.start()
            return self._compiled.search(text)
        finally:
            _sampler.running = None

    def reset_limit(self) -> None:
        self._seconds_left = MAX_SECONDS

    def charge(self, seconds: float) -> None:
        self._seconds_left = max(min(self._seconds_left, MAX_SECONDS) - seconds, 0)
        if not self._seconds_left:
            _sampler.running = None
            raise PatternTimeout(
                f"the pattern '{self.pattern}' in {self._setting} takes too long, as on {self._text[:80]!r}; "
                "rewrite it with no repeat inside a repeat, and fewer .*"
            )
