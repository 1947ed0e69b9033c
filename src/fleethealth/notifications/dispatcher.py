"""Empties the outbox, with a thread for each channel, so that a dead receiver holds up nothing else."""

import contextlib
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from fleethealth.notifications.channels import Channel, DeliveryError, LibraryError, RefusedError, library_errors
from fleethealth.store.backends import StoreError
from fleethealth.store.database import Store
from fleethealth.store.outbox import QueuedMessage

CLAIM_SECONDS = 120
RETRY_SECONDS = 30
# What is not sent this long after the end of a pass is left to the next.
LAST_SECONDS = 30
REFUSALS = 3
# After this many, the trouble may lie in the message, though the receiver does not say so.
TRIES_BEFORE_PLAIN = 2
# When this many messages in a row have failed, the receiver is taken to be down, and is left alone for a while.
MAX_FAILURES, MAX_FAILURES_OVER_MESSAGES = 2, 20


def _is_about_the_message(trouble: DeliveryError) -> bool:
    return isinstance(trouble, RefusedError | LibraryError)


def _send(channel: Channel, letter: QueuedMessage) -> tuple[bool, DeliveryError | None]:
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


@dataclass
class _Sender:
    """How sending to one channel stands. Times are on the monotonic clock."""

    channel: Channel
    thread: threading.Thread | None = None
    retry_at: float = 0
    # When each message that has failed may be tried again, by its id.
    retry_letters_at: dict[int, float] = field(default_factory=dict)
    # Since the last message that arrived.
    failures: list[DeliveryError] = field(default_factory=list)

    def resting_letters(self) -> list[int]:
        return [letter for letter, at in list(self.retry_letters_at.items()) if at > time.monotonic()]

    def is_ready(self, waiting: int) -> bool:
        is_busy = self.thread is not None and self.thread.is_alive()
        return not is_busy and time.monotonic() >= self.retry_at and waiting > len(self.resting_letters())

    def failed(self, letter: QueuedMessage, trouble: DeliveryError) -> None:
        retry_at = time.monotonic() + RETRY_SECONDS
        self.retry_letters_at = {each: self.retry_letters_at[each] for each in self.resting_letters()}
        self.retry_letters_at[letter.id] = retry_at
        self.failures = [*self.failures[-MAX_FAILURES_OVER_MESSAGES:], trouble]
        if len(self.failures) >= (MAX_FAILURES_OVER_MESSAGES if _is_about_the_message(trouble) else MAX_FAILURES):
            self.retry_at = retry_at


class Dispatcher:
    def __init__(self, store: Store, channels: Sequence[Channel]) -> None:
        self._store, self._senders = store, {channel.id: _Sender(channel) for channel in channels}
        self._stop_at = float("inf")

    def _send_next(self, sender: _Sender) -> bool:
        channel = sender.channel
        with self._store.transaction() as records:
            letter = records.outbox.claim(channel.id, time.time(), CLAIM_SECONDS, sender.resting_letters())
        if letter is None:
            return False
        has_arrived, trouble = _send(channel, letter)
        said = f"{channel.label}: {trouble}"
        # A page on which a library raises is kept, since the library may yet be mended. A span is not worth that.
        is_refused = isinstance(trouble, LibraryError if channel.takes_spans else RefusedError)
        is_hopeless = is_refused and letter.tries + 1 >= REFUSALS
        with self._store.transaction() as records:
            if trouble and not (has_arrived or is_hopeless):
                records.outbox.give_back(letter, said)
                sender.failed(letter, trouble)
                return True
            records.outbox.remove(letter)
            sender.failures = []
            if trouble:
                fate = "was sent in a plainer form" if has_arrived else "was given up"
                records.note(time.time(), f"a message about {letter.body.get('key', 'something')} {fate}; {said}")
        return True

    def _empty(self, sender: _Sender) -> None:
        with contextlib.suppress(StoreError):  # the pass itself reports that
            while sender.retry_at <= time.monotonic() < self._stop_at and self._send_next(sender):
                pass

    def nudge(self) -> None:
        """Start sending whatever waits. It does not wait for that."""
        with contextlib.suppress(StoreError), self._store.transaction(write=False) as records:
            for backlog in records.outbox.backlogs():
                sender = self._senders.get(backlog.channel)
                if sender and sender.is_ready(backlog.waiting):
                    sender.thread = threading.Thread(target=self._empty, args=[sender], daemon=True)
                    sender.thread.start()

    def finish(self, seconds: float = LAST_SECONDS) -> set[str]:
        """Send what can be sent. Returns the channels that seem to be down."""
        self._stop_at = time.monotonic() + seconds
        for _round in range(2):  # a thread may have found its channel empty just before the last letter came
            self.nudge()
            for thread in filter(None, (sender.thread for sender in self._senders.values())):
                thread.join(max(self._stop_at - time.monotonic(), 0) + LAST_SECONDS)
        return {key for key, sender in self._senders.items() if not all(map(_is_about_the_message, sender.failures))}
