"""The heat, fan and power of a Jetson or Spark."""

from fleethealth.core.checks.gpu import COOLED_CELSIUS
from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import NOTE, TICKET, Check, add

_HALF_POWER, _FULL_POWER = 128, 255


@add(
    Check(
        "board_hot",
        TICKET,
        "A thermal zone is at the board's own trip for throttling, or within {limit} °C of that for shutting down",
        "Look at its fan, its vents and the room, or choose a lower power mode.",
        limit=5,
        bars_reimage=True,
    )
).on("thermal")
def zone_is_hot(zone: Reading) -> Finding:
    celsius = zone.number("celsius")
    trips = [zone.number("throttles_at")] if "throttles_at" in zone.values else []
    trips += [zone.number("shuts_down_at") - zone.limit] if "shuts_down_at" in zone.values else []
    if not trips:
        return None
    if celsius >= min(trips):
        does = "throttles" if "throttles_at" in zone.values else "shuts down"
        trip = zone.values.get("throttles_at") or zone.values["shuts_down_at"]
        return f"{zone.name} is at {celsius:.0f} °C, and the board {does} at {trip:g}"
    return GOOD if celsius <= min(trips) - COOLED_CELSIUS else None


@add(
    Check(
        "fan_stopped",
        TICKET,
        "A Jetson's fan stands still at over half power; or at full power, if it has never been seen to turn",
        "Free or replace the fan, and check its plug.",
        is_relative=True,
    )
).on("fan")
def fan_has_stopped(fan: Reading) -> Finding:
    """A cool board stops its fan, and some carriers have no wire for its speed."""
    has_turned = fan.best("turns")
    if fan.number("turns"):
        return GOOD
    power = fan.number("power")
    is_driven = power >= (_HALF_POWER if has_turned else _FULL_POWER)
    return f"the fan stands still at {power / _FULL_POWER:.0%} power" if is_driven else None


@add(
    Check(
        "over_current",
        NOTE,
        "A Jetson keeps throttling for over-current",
        "Working boards do that under load. At idle, try another power supply.",
    )
).on("over_current")
def throttles_for_current(alarm: Reading) -> Finding:
    events = alarm.rise("events")
    return f"{alarm.name} has throttled the board {events:g} times in {alarm.seconds:.0f} s" if events else GOOD


@add(
    Check(
        "power_mode_wrong",
        TICKET,
        "A Jetson's power mode is not the one in `fleethealth_expect`",
        "Set it with `nvpmodel -m`, or correct fleethealth_expect.",
    )
).on("power_mode")
def mode_is_wrong(board: Reading) -> Finding:
    wanted, name = board.machine.declared.get("power_mode"), board.text("name")
    if wanted is None or str(wanted).lower() in (name.lower(), board.text("id", name)):
        return GOOD
    return f"its power mode is {name}, not {wanted}"


@add(
    Check(
        "power_mode_changed",
        NOTE,
        "A Jetson's power mode has changed",
        "Its speed changes with it. `nvpmodel -m` sets it back.",
        readings=1,
        is_event=True,
    )
).on("power_mode")
def mode_has_changed(board: Reading) -> Finding:
    before, now = board.earlier("name"), board.text("name")
    return GOOD if before in (None, now) else f"its power mode went from {before} to {now}"
