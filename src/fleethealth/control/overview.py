"""The fleet's status, with what only the store knows."""

from typing import Any

from fleethealth.control.division import describe_division
from fleethealth.core.model import Fleet
from fleethealth.core.views.status import describe
from fleethealth.store.records import Records


def overview(fleet: Fleet, records: Records, now: float) -> dict[str, Any]:
    stuck = (each for each in records.outbox.backlogs() if each.error)
    undelivered = [{"waiting": each.waiting, "since": each.since, "error": each.error} for each in stuck]
    controllers = describe_division(records.members.living())
    return {**describe(fleet, now), "undelivered": undelivered, "controllers": controllers}
