# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""A survey's result in words, for the playbook, the callback and the controller alike."""

from __future__ import annotations

from typing import Any, Mapping

from ..common.values import printable

KIND_NAMES = {
    "app_fault": "application fault",
    "memory_ecc": "uncorrectable memory error",
    "off_bus": "GPU off the bus",
    "gpu_hardware": "GPU hardware fault",
    "link_flap": "link flap",
    "nic_lost": "NIC lost",
    "info": "note",
}


def describe_signal(signal: Mapping[str, Any], with_job: bool = True) -> str:
    kind, xids, count = signal["kind"], signal.get("xids"), signal.get("count", 1)
    words = [KIND_NAMES[kind]]
    if xids:
        words.append(f"(Xid {', '.join(map(str, xids))})")
    if signal.get("gpu") or signal.get("interface"):
        words.append(f"on {signal.get('gpu') or signal['interface']}")
    if kind == "link_flap" and count > 1:
        words.append(f"({count} times)")
    if signal.get("job"):
        words.append(f"{'probably ' if signal.get('job_source') == 'sole_holder' else ''}in job {signal['job']}")
    elif kind == "app_fault" and with_job:
        words.append(f"in {signal['process']}, job unknown" if signal.get("process") else "in an unknown job")
    if signal.get("earlier_boot"):
        words.append("in an earlier boot")
    text = " ".join(words)
    if not xids and signal.get("lines") and kind not in ("app_fault", "link_flap"):
        line = " ".join(signal["lines"][0].split())
        text += f": {line.rpartition('[ERR] ')[2][:160]}"
    return text


def describe_survey(survey: Mapping[str, Any]) -> list[str]:
    sentences = [describe_signal(signal) for signal in survey.get("signals", ())]
    sentences += [f"gap in the log: {gap}" for gap in survey.get("gaps", ())]
    return [printable(sentence) for sentence in (*sentences, *survey.get("problems", ()))]
