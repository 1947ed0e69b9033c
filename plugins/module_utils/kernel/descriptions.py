# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A survey's result in words, for the playbook, the callback and the controller alike."""

from __future__ import annotations

import re
from typing import Any, Mapping

from ..common.values import printable

KIND_NAMES = {
    "app_fault": "application fault",
    "memory_ecc": "uncorrectable memory error",
    "off_bus": "GPU off the bus",
    "gpu_hardware": "GPU hardware fault",
    "link_flap": "link flap",
    "nic_lost": "NIC lost",
    "setup_error": "set-up error",
    "host_fault": "host fault",
    "nic_fault": "NIC fault",
    "info": "note",
}
_CAUSES = {
    "setup_error": {
        "no_memory": "the driver could not get the memory that it needs to start",
        "firmware": "the driver could not load its firmware",
        "vbios": "the driver could not read the GPU's VBIOS",
        "bar": "the GPU has no usable PCI address space (BAR)",
        "interrupts": "the GPU has no working interrupt",
        "power_cable": "the GPU lacks a power cable",
        "unsupported_gpu": "the installed driver does not support this GPU",
    },
    "host_fault": {
        "memory": "uncorrectable error in the host's memory",
        "cpu": "uncorrected machine check",
        "disk": "disk errors",
        "filesystem": "filesystem errors",
        "pcie": "PCIe error that was fatal or not recovered",
    },
    "nic_fault": {
        "firmware_dead": "the network card's firmware has stopped answering",
        "hardware_error": "the network card reports a hardware error",
        "overheated": "the network card is overheated",
        "failed_start": "the network card failed to start",
    },
}
_FIRMWARE_FILE = r"(?i)Direct firmware load for (\S+)| (\S+\.\S+) ucode get fail|failed to load (\S+\.\S+) ucode"


def describe_cause(signal: Mapping[str, Any]) -> str | None:
    """What went wrong, for the kinds that need a person."""
    kind, cause = signal["kind"], signal.get("cause")
    if kind not in _CAUSES or not cause:
        return None
    text: str = _CAUSES[kind].get(cause, cause.replace("_", " "))
    for line in signal.get("lines", ()) if cause == "firmware" else ():
        named = re.search(_FIRMWARE_FILE, line)
        if named:
            return f"{text} file {next(filter(None, named.groups()))}"
    return text


def describe_signal(signal: Mapping[str, Any], with_job: bool = True) -> str:
    kind, xids, count = signal["kind"], signal.get("xids"), signal.get("count", 1)
    words = [KIND_NAMES[kind]]
    if xids:
        words.append(f"(Xid {', '.join(map(str, xids))})")
    if signal.get("sxids"):
        words.append(f"(SXid {', '.join(map(str, signal['sxids']))})")
    place = signal.get("gpu") or signal.get("interface") or signal.get("component")
    if place:
        words.append(f"on {place}")
    if kind == "link_flap" and count > 1:
        words.append(f"({count} times)")
    if signal.get("job"):
        words.append(f"{'probably ' if signal.get('job_source') == 'sole_holder' else ''}in job {signal['job']}")
    elif kind == "app_fault" and with_job:
        words.append(f"in {signal['process']}, job unknown" if signal.get("process") else "in an unknown job")
    if signal.get("earlier_boot"):
        words.append("in an earlier boot")
    text, cause = " ".join(words), describe_cause(signal)
    if signal.get("consequence"):
        text += ", a consequence of the hardware fault"
    if cause:
        text += f": {cause}"
    elif not xids and signal.get("lines") and kind not in ("app_fault", "link_flap"):
        line = " ".join(signal["lines"][0].split())
        text += f": {line.rpartition('[ERR] ')[2][:160]}"
    return text


def describe_survey(survey: Mapping[str, Any]) -> list[str]:
    sentences = [describe_signal(signal) for signal in survey.get("signals", ())]
    sentences += [f"gap in the log: {gap}" for gap in survey.get("gaps", ())]
    return [printable(sentence) for sentence in (*sentences, *survey.get("problems", ()))]
