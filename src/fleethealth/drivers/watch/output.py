"""Prints from a thread, so that a reader that has stopped, or a full disk, holds up no repair."""

import os
import queue
import threading
from collections.abc import Callable
from typing import TextIO

MAX_WAITING_LINES = 100_000
CLOSE_SECONDS = 5


class Output:
    def __init__(self, stream: TextIO | None, on_loss: Callable[[int], None]) -> None:
        """`on_loss` is told how many lines were dropped, once printing works again. A closed stream is None."""
        self._stream, self._on_loss = stream, on_loss
        self._waiting: queue.SimpleQueue[str | None] = queue.SimpleQueue()
        # Each is counted by one thread.
        self._overflowed = self._failed = 0
        self._is_mid_line = False
        self._printer = threading.Thread(target=self._keep_printing, daemon=True)
        self._printer.start()

    def print(self, line: str) -> None:
        """Never waits."""
        if self._waiting.qsize() < MAX_WAITING_LINES:
            self._waiting.put(line)
        else:
            self._overflowed += 1

    def close(self) -> None:
        self._waiting.put(None)
        self._printer.join(CLOSE_SECONDS)

    def _write(self, stream: TextIO, line: str) -> None:
        """Past the stream's buffer, whose lock a stuck thread would still hold when Python exits."""
        unwritten = b"\n" * self._is_mid_line + f"{line}\n".encode(stream.encoding, "backslashreplace")
        while unwritten:
            unwritten = unwritten[os.write(stream.fileno(), unwritten) :]
            self._is_mid_line = bool(unwritten)

    def _keep_printing(self) -> None:
        reported = 0
        for line in iter(self._waiting.get, None):
            try:
                if self._stream:
                    self._write(self._stream, line)
            except OSError:
                self._failed += 1
                continue
            if (lost := self._overflowed + self._failed - reported) and self._waiting.empty():
                reported += lost
                self._on_loss(lost)
