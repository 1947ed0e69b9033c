"""Keeps what is known of a GPU with the card, by its UUID, when cards are replaced or change their addresses."""

from collections.abc import Mapping
from typing import Any

from fleethealth.core.model import Condition, Evidence, Machine, Survey


def note_cards(machine: Machine, survey: Survey, evidence: Evidence) -> list[Condition]:
    """Call this before the survey becomes the machine's. Returns the conditions of cards that have been replaced."""
    before, look = machine.look, survey.look
    # A card that has fallen off the bus shows no UUID. Across a boot, it may be another card.
    earlier = before.gpu_uuids if before and before.boot_id else {}
    if before and before.boot_id == look.boot_id:
        look.gpu_uuids = {**earlier, **look.gpu_uuids}
    for signal in survey.signals:
        is_of_last_boot = before is not None and signal.boot_id == before.boot_id
        uuids = look.gpu_uuids if signal.boot_id == look.boot_id else earlier if is_of_last_boot else {}
        signal.gpu_uuid = uuids.get(signal.gpu or "")
    if look.gpu_uuids.items() <= machine.gpu_uuids.items() or machine.is_replaced:
        return []
    address_of = {uuid: address for address, uuid in look.gpu_uuids.items()}
    # For each address whose card has left it, where that card is now. None if another has taken its place.
    moved = {
        address: address_of.get(uuid)
        for address, uuid in machine.gpu_uuids.items()
        if address_of.get(uuid, address) != address or look.gpu_uuids.get(address, uuid) != uuid
    }
    _follow(evidence.faults_by_gpu.get(machine.name, {}), moved)
    _follow(evidence.contained_errors.get(machine.name, {}), moved)
    replaced = {machine.gpu_uuids[address] for address, now_at in moved.items() if now_at is None}
    machine.gpu_uuids = {at: uuid for at, uuid in machine.gpu_uuids.items() if at not in moved} | look.gpu_uuids
    for condition in machine.conditions:
        condition.gpu = address_of.get(condition.gpu_uuid or "", condition.gpu)
    return [condition for condition in machine.conditions if condition.gpu_uuid in replaced]


def _follow(counts: dict[str, Any], moved: Mapping[str, str | None]) -> None:
    taken = {new: counts.pop(old) for old, new in moved.items() if old in counts}
    counts.update({address: count for address, count in taken.items() if address})
