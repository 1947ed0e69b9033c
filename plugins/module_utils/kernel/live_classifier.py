# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The classifier for a machine's own log, where a site's slow pattern must not hide a built-in fault."""

from __future__ import annotations

import time
from typing import Any, Mapping, Sequence

from ..common.timed_patterns import PatternTimeout, TimedPattern
from .log_lines import Classifier

# Longer than a survey, so only a follower or the guard gives a pattern another try.
RETRY_SECONDS = 300


class LiveClassifier(Classifier):
    """Drops a pattern that takes too long, and notes that in `problems`.

    It may be there to silence a fault, so it is kept for the messages that the built-in rules know, unless it is
    slow on those too.
    """

    def __init__(
        self, xid_classes: Mapping[Any, str] | None = None, patterns: Sequence[Mapping[str, str]] | None = None
    ) -> None:
        super().__init__(xid_classes)
        self._use_patterns(patterns, refuses_slow=False)
        self._timeouts: dict[str, int] = {}
        self._retry_at = 0.0

    def _matches(self, pattern: TimedPattern, message: str, is_known: bool) -> bool:
        if self._timeouts and time.monotonic() >= self._retry_at:
            self._timeouts.clear()
        while self._timeouts.get(pattern.pattern, 0) < (2 if is_known else 1):
            try:
                return pattern.search(message) is not None
            except PatternTimeout as error:
                self.problems.setdefault(pattern.pattern, f"the log was read without a pattern: {error}")
                self._timeouts[pattern.pattern] = self._timeouts.get(pattern.pattern, 0) + 1
                self._retry_at = time.monotonic() + RETRY_SECONDS
                pattern.reset_limit()
        return False
