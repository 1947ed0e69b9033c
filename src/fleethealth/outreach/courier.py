"""Empties the outbox, with a thread for each channel, so that a dead receiver holds up nothing else."""

import contextlib
import threading
import time
from collections.abc import Sequence

from fleethealth.outreach.channels import Channel, DeliveryError, LibraryError, RefusedError, library_errors
from fleethealth.store.backends import StoreError
from fleethealth.store.database import Store
from fleethealth.store.outbox import Letter

CLAIM_SECONDS = 120
RETRY_SECONDS = 30
# What is not sent this long after the end of a pass is left to the next.
LAST_SECONDS = 30
REFUSALS = 3
# After this many, the trouble may lie in the message, though the receiver does not say so.
TRIES_BEFORE_PLAIN = 2


def _is_about_the_message(trouble: DeliveryError) -> bool:
    return isinstance(trouble, RefusedError | LibraryError)


def _send(channel: Channel, letter: Letter) -> tuple[bool, DeliveryError | None]:
    """Whether it arrived, in any form, and what went wrong with it in full."""
    try:
        with library_errors():
            channel.send(letter.body)
    except DeliveryError as trouble:
        if _is_about_the_message(trouble) or letter.tries >= TRIES_BEFORE_PLAIN:
            with contextlib.suppress(DeliveryError), library_errors():
                return channel.send_plainer(letter.body), trouble
        return False, trouble
    return True, None


class Courier:
    def __init__(self, store: Store, channels: Sequence[Channel]) -> None:
        self._store, self._channels = store, channels
        self._threads: dict[str, threading.Thread] = {}
        self._retry_at: dict[str, float] = {}
        self._stop_at = float("inf")

    def _send_next(self, channel: Channel) -> bool:
        with self._store.transaction() as records:
            letter = records.outbox.claim(channel.id, time.time(), CLAIM_SECONDS)
        if letter is None:
            return False
        has_arrived, trouble = _send(channel, letter)
        said = f"{channel.label}: {trouble}"
        # One message that a receiver will never take must not hold back the rest.
        is_hopeless = isinstance(trouble, RefusedError) and letter.tries + 1 >= REFUSALS
        with self._store.transaction() as records:
            if not (has_arrived or is_hopeless):
                records.outbox.give_back(letter, said)
                self._retry_at[channel.id] = time.monotonic() + RETRY_SECONDS
                return False
            records.outbox.remove(letter)
            if trouble:
                fate = "was sent in a plainer form" if has_arrived else "was given up"
                records.note(time.time(), f"a message about {letter.body.get('key')} {fate}; {said}")
        return True

    def _empty(self, channel: Channel) -> None:
        with contextlib.suppress(StoreError):  # the pass itself reports that
            while time.monotonic() < self._stop_at and self._send_next(channel):
                pass

    def nudge(self) -> None:
        """Start sending whatever waits. It does not wait for that."""
        with contextlib.suppress(StoreError), self._store.transaction(write=False) as records:
            waiting = {backlog.channel for backlog in records.outbox.backlogs()}
            for channel in (each for each in self._channels if each.id in waiting):
                is_busy = channel.id in self._threads and self._threads[channel.id].is_alive()
                if not is_busy and time.monotonic() >= self._retry_at.get(channel.id, 0):
                    self._threads[channel.id] = threading.Thread(target=self._empty, args=[channel], daemon=True)
                    self._threads[channel.id].start()

    def finish(self, seconds: float = LAST_SECONDS) -> set[str]:
        """Send what can be sent. Returns the channels that failed."""
        self._stop_at = time.monotonic() + seconds
        for _round in range(2):  # a thread may have found its channel empty just before the last message came
            self.nudge()
            for thread in self._threads.values():
                thread.join(max(self._stop_at - time.monotonic(), 0) + LAST_SECONDS)
        return set(self._retry_at)
