# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One look at a machine: its log, links and GPUs, with one cursor for all three."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping, Sequence

from .gpu_probe import PROBE_SECONDS, Finding, Probe, probe_gpus
from .host import Host
from .kernel_log import LogOptions, read_kernel_faults
from .ledger import between_actions, last_repair
from .links import count_unlogged_flaps, read_links
from .log_lines import HARDWARE_KINDS
from .platforms import read_gpu_facts


def _is_explained(finding: Finding, signals: Sequence[Mapping[str, Any]], log_cursor: Mapping[str, Any]) -> bool:
    """Whether the log has told of the same trouble, in which case its word stands."""
    recent = [item for items in log_cursor["incidents"]["open"].get("hardware", {}).values() for item in items]
    return finding.kind == "memory_ecc" and any(
        signal["kind"] in HARDWARE_KINDS and signal["gpu"] in (None, finding.gpu) for signal in (*signals, *recent)
    )


def take_survey(
    host: Host,
    cursor: Mapping[str, Any] | None,
    options: LogOptions,
    interfaces: Sequence[str] = (),
    probe_seconds: float = PROBE_SECONDS,
) -> dict[str, Any]:
    """Ages in the result are seconds before the moment of return."""
    before = cursor or {}
    same_boot = before.get("boot_id") == host.boot_id()
    # Counters first and the log last: whatever a counter shows, its line is then in the log.
    facts = read_gpu_facts(host)
    # A probe holds the GPU, which would make the driver refuse a reset.
    with between_actions(host) as may_probe:
        probe = probe_gpus(host, facts, before, same_boot, probe_seconds) if may_probe else Probe([], [], {})
    links = read_links(host, interfaces)
    # A new store must not repeat a repair that another has finished.
    repaired = None if cursor else last_repair(host)
    log = read_kernel_faults(host, cursor, replace(options, treated=repaired) if repaired else options)
    boot_id, uptime = log["boot_id"], log["uptime"]

    ports = {link["name"] for link in links}
    signals = [s for s in log["signals"] if s["kind"] != "link_flap" or s["interface"] in (None, *ports)]
    if repaired and repaired.get("boot_id") == boot_id:
        for signal in signals:
            signal["repaired"] = signal["log_time"] <= repaired.get("log_time", -1)
    for finding in probe.findings:
        if not _is_explained(finding, signals, log["cursor"]):
            signal = {"id": f"{boot_id}:probe:{finding.kind}:{finding.gpu}", "kind": finding.kind, "gpu": finding.gpu}
            signals.append(dict(signal, live=True, demands_reboot=finding.demands_reboot, lines=[finding.text]))

    logged = {name: log["flaps"].get(name, 0) + log["flaps"].get("", 0) for name in ports}
    unlogged, tally = count_unlogged_flaps(links, logged, before.get("carriers", {}) if same_boot else {})
    for name, count in unlogged.items():
        signal = {"id": f"{boot_id}:carrier:{name}:{tally[name]['ups']}", "kind": "link_flap", "interface": name}
        text = f"the carrier counter of {name} rose by {count}, with no line in the log"
        signals.append(dict(signal, count=count, age=max(uptime - before["uptime"], 0), untimed=True, lines=[text]))

    elapsed = host.uptime() - uptime
    for signal in signals:
        for key in ("age", "last_age"):
            signal[key] = signal.get(key, 0.0) + elapsed
        signal["flap_ages"] = [age + elapsed for age in signal.get("flap_ages", ())]

    absent = [name for name in interfaces if name not in ports]
    # A Spark's uncabled ConnectX-7 leaves the bus by design.
    if absent and not host.exists("/etc/nvidia/cx7-hotplug-enabled"):
        probe.problems.append(f"there is no interface {', '.join(absent)}; check the NIC, or correct fleethealth_links")
    gpus = [gpu["address"] for gpu in facts["gpus"]]
    return {
        "boot_id": boot_id,
        "source": log["source"],
        "first_contact": not cursor,
        "signals": signals,
        "gaps": log["gaps"],
        "problems": probe.problems,
        "links": links,
        "gpu": facts,
        "cursor": dict(log["cursor"], uptime=uptime, carriers=tally, gpus=gpus, ecc_counts=probe.ecc_counts),
    }
