"""A person's decision, on the store."""

import os
import time
from collections.abc import Callable, Sequence

from fleethealth.control.controller import expire_dead_claims, user_name
from fleethealth.core.engine import enrol
from fleethealth.core.model import Decision, Journal
from fleethealth.core.people import Person
from fleethealth.core.settings.policy import Policy
from fleethealth.notifications.channels import Channel
from fleethealth.notifications.posting import Posting
from fleethealth.store.database import Store
from fleethealth.text import printable


def decision_now(reason: str) -> Decision:
    return Decision(time.time(), printable(os.environ.get("SUDO_USER") or user_name()), printable(reason))


def decide(
    store: Store,
    policy: Policy | None,
    decision: Decision,
    act: Callable[[Person], str],
    channels: Sequence[Channel] | None = None,
) -> tuple[str, Journal]:
    """With a policy, a machine can be named before its first survey."""
    journal = Journal()
    with store.transaction() as records:
        fleet = records.load_working_set(decision.at)
        if policy:
            enrol(fleet, policy)
        expire_dead_claims(fleet, decision.at)
        posting = Posting(fleet, policy, channels)
        answer = act(Person(fleet, journal, decision))
        posting.post(records.outbox, journal, decision.at, {})
        records.save_fleet(fleet)
        records.append_events(journal)
        records.history.append(journal)
    return answer, journal
