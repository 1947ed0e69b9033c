"""A stand-in server's BMC, as ipmitool prints it."""

import time
from collections.abc import Collection, Mapping, Sequence

DEVICE = "/dev/ipmi0"
# It answers only the sensor's own call.
IPMITOOL = '[ "$1" = exec ] || exit 1\nwhile IFS= read -r line; do printf "%s\\n" "$line"; done < "$answers/ipmitool"'
# What each fault writes in the event log when it begins.
_LOGGED = {
    "fan_failed": "Fan Fan2 | Lower Critical going low ",
    "power_supply_failed": "Power Supply PS2 Status | Failure detected",
    "battery_low": "Battery CMOS Battery | Low",
    "cpu_configuration_error": "Processor CPU1 Status | Configuration Error",
    "riser_fault": "Slot / Connector Riser 1 | Fault Status",
    "bmc_machine_check": "Processor CPU1 Status | Uncorrectable machine check exception",
    "bus_correctable_error": "Critical Interrupt RAID Card | Bus Correctable error",
}
_FROM_THE_FACTORY = "Event Logging Disabled SEL | Log area reset/cleared"
# Its clock was never set.
_FIRST_ENTRY_AT = 946684800


def logged(faults: Sequence[str]) -> list[str]:
    return [_LOGGED[name] for name in faults if name in _LOGGED]


def _sensors(faults: Collection[str]) -> Mapping[str, Sequence[tuple[str, str, str]]]:
    """By type, each one's name, entity and reading. A reading may begin with its status."""

    def shown(sound: str, **broken: str) -> str:
        return next((text for fault, text in broken.items() if fault in faults), sound)

    present, whole, lost = "Presence detected", "Fully Redundant", "Redundancy Lost"
    return {
        "Fan": [
            ("Fan1", "7.1", "7560 RPM"),
            ("Fan2", "7.1", shown("7440 RPM", fan_failed="lcr:360 RPM")),
            ("Fan3", "7.1", shown("7560 RPM", fan_missing="ns:No Reading")),
            ("Fan Redundancy", "7.1", shown(whole, fan_redundancy_lost=lost)),
        ],
        "Power Supply": [
            ("PS1 Status", "10.1", present),
            (
                "PS2 Status",
                "10.2",
                shown(present, power_supply_missing="", power_supply_failed=f"{present}, Failure detected"),
            ),
            ("PS Redundancy", "7.1", shown(whole, power_redundancy_lost=lost)),
        ],
        "Battery": [("CMOS Battery", "7.1", shown("Presence Detected", battery_low="Low, Presence Detected"))],
        "Processor": [
            ("CPU1 Status", "3.1", shown(present, cpu_configuration_error=f"Configuration Error, {present}"))
        ],
        "Slot / Connector": [("Riser 1", "16.1", shown("", riser_fault="Fault Status"))],
    }


def answer(faults: Collection[str], log: Sequence[str]) -> str:
    lines = []
    for sensor_type, sensors in _sensors(faults).items():
        lines.append(f"section {sensor_type} ")
        for name, entity, shown in sensors:
            status, _colon, reading = shown.rpartition(":")
            lines.append(f"{name:16} | {len(lines):02X}h | {status or 'ok':3} | {entity:>4} | {reading}")
    lines.append("section log ")
    for number, entry in enumerate([_FROM_THE_FACTORY, *log], 1):
        when = time.strftime("%m/%d/%y | %H:%M:%S UTC", time.gmtime(_FIRST_ENTRY_AT + number))
        lines.append(f"{number:4x} | {when} | {entry} | Asserted")
    return "\n".join(lines)
