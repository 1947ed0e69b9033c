"""What a server's BMC says of its fans, power supplies and board, and what it has logged. No rung mends these."""

from fleethealth.core.checks.pcie import ACCEPT
from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import NOTE, TICKET, Check, add

_CORRECTED_LOG, _BOARD_LOG = "corrected bus log", "board log"
_EVENTS_KEPT = 4


def _trouble(part: Reading, device: str, title: str) -> Finding:
    if not part.values:
        return None  # the machine is off
    return f"the BMC reports {title} {part.name}: {part.text('says')}" if part.values.get("kind") == device else GOOD


def _memory(part: Reading) -> dict[str, float]:
    """It outlives reboots and failed readings. A loss that a person accepts sets its numbers to 0."""
    return part.machine.best.setdefault(part.sensor, {}).setdefault(part.name, {})


def _gone(group: Reading, name: str) -> Finding:
    """They are counted, since new firmware may rename them. A running machine that shows none tells nothing."""
    if group.name != name or not group.values:
        return None
    known = _memory(group)
    expected = [each for each, was_fitted in known.items() if was_fitted]
    if len(group.values) < len(expected):
        gone = ", ".join([each for each in expected if each not in group.values][:5])
        return f"the BMC shows {len(group.values)} of its {len(expected)} sensors for {name}, and no longer {gone}"
    known.clear()
    known.update(dict.fromkeys(group.values, 1))
    return GOOD


def _lost_redundancy(part: Reading, device: str) -> Finding:
    """A machine with an empty bay, or with one supply, may never have had any."""
    if part.text("of") != device:
        return None
    is_built_for_it = not part.number("empty_bays") and part.number("fitted") != 1
    if part.number("redundant") < part.best("redundant", at_first=int(is_built_for_it)):
        return f"the BMC reports {part.name}: {part.text('says')}"
    return GOOD


def _new_event(log: Reading) -> Finding:
    """What the log holds at first contact is history. No time is compared, since a BMC's clock is often wrong."""
    event, seen = log.text("event"), _memory(log)
    is_new = bool(seen and event) and event not in seen
    if event or not seen:
        seen.setdefault(event, 0)
        for old in list(seen)[:-_EVENTS_KEPT]:
            del seen[old]
    return f"the BMC logged {log.text('says')}" if is_new else GOOD


@add(
    Check(
        "fan_failed",
        TICKET,
        "The BMC says that a fan has failed, or is past a limit of its speed",
        "Replace the fan. If many machines have it at once, look at the room's cooling first.",
    )
).on("bmc")
def fan_has_failed(part: Reading) -> Finding:
    return _trouble(part, "fan", "the fan")


@add(
    Check(
        "fan_missing",
        TICKET,
        "The BMC shows fewer fans than it has before",
        f"Reseat or replace the fan. {ACCEPT}",
        is_loss=True,
    )
).on("bmc")
def fan_has_gone(group: Reading) -> Finding:
    return _gone(group, "fans")


@add(
    Check(
        "fan_redundancy_lost",
        TICKET,
        "The BMC says that the fans have no spare",
        f"Find the fan that has failed or gone, and replace it. {ACCEPT}",
        is_loss=True,
    )
).on("bmc")
def fans_have_no_spare(part: Reading) -> Finding:
    return _lost_redundancy(part, "fan")


@add(
    Check(
        "power_supply_failed",
        TICKET,
        "The BMC says that a power supply has failed, is about to, or has no mains",
        "Check its cord and its outlet, then replace it. If many machines have it at once, look at their feed first.",
    )
).on("bmc")
def supply_has_failed(part: Reading) -> Finding:
    return _trouble(part, "power supply", "the power supply")


@add(
    Check(
        "power_supply_missing",
        TICKET,
        "The BMC shows fewer power supplies than it has before",
        f"Reseat or replace the supply. {ACCEPT}",
        is_loss=True,
    )
).on("bmc")
def supply_has_gone(group: Reading) -> Finding:
    return _gone(group, "power supplies")


@add(
    Check(
        "power_redundancy_lost",
        TICKET,
        "The BMC says that the power supplies have no spare",
        f"Check each supply and its feed, since the next failure stops the machine. {ACCEPT}",
        is_loss=True,
    )
).on("bmc")
def supplies_have_no_spare(part: Reading) -> Finding:
    return _lost_redundancy(part, "power supply")


@add(
    Check(
        "battery_low",
        TICKET,
        "The BMC says that a battery is low or has failed",
        "Replace it at the next stop. Without the board's battery, a power cut loses the firmware's settings.",
    )
).on("bmc")
def battery_is_low(part: Reading) -> Finding:
    return _trouble(part, "battery", "the battery")


@add(
    Check(
        "board_fault",
        TICKET,
        "The BMC says that a processor, riser, slot or cable is faulty or wrongly fitted",
        "Reseat the part that is named. If that does not end it, give the vendor the BMC's event log.",
    )
).on("bmc")
def board_has_a_fault(part: Reading) -> Finding:
    return _trouble(part, "board", "the part")


@add(
    Check(
        "bmc_event",
        TICKET,
        "The BMC logs a machine check, an uncorrectable memory or bus error, or a fault of the board",
        "Read `ipmitool sel elist` or the BMC's own page, and give the vendor that log.",
        readings=1,
        is_event=True,
        is_relative=True,
    )
).on("bmc")
def has_logged_a_fault(log: Reading) -> Finding:
    if log.name == _CORRECTED_LOG:
        return None
    finding = _new_event(log)
    # Such a fault is a state. It counts here only while it lasts, and where no sensor shows it.
    if log.name == _BOARD_LOG and isinstance(finding, str):
        is_shown = any(part.get("kind") in ("board", "battery") for part in log.sample.parts.values())
        return GOOD if is_shown or log.values.get("ended") else finding
    return finding


@add(
    Check(
        "bus_error_corrected",
        NOTE,
        "The BMC logs a bus error that was corrected",
        "One is harmless. If they keep coming, reseat or replace the card that is named.",
        readings=1,
        is_event=True,
        is_relative=True,
    )
).on("bmc")
def has_logged_a_correction(log: Reading) -> Finding:
    return _new_event(log) if log.name == _CORRECTED_LOG else None
