# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""One look at a machine: its log, links and GPUs, with one cursor for all three."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Mapping, NamedTuple, Sequence

from ..common.constants import GUARD, HARDWARE_KINDS
from ..common.log_order import precedes
from ..hardware.equipment import read_equipment
from ..hardware.gpu_probe import PROBE_SECONDS, Probe, probe_gpus
from ..hardware.platforms import read_gpu_facts
from ..hardware.ports import count_unlogged_flaps, ports_down, read_links, ssh_interfaces, with_lead
from ..kernel.log_reader import LiveLogState, LogOptions, read_kernel_faults
from ..occupancy.rank_records import ranks_if_readable
from ..session.ledger import between_actions, last_repair, read_cordon
from ..session.markers import read_closure, read_hold, write_markers
from ..session.other_stores import rivals_of, sign_in
from ..system.host import Host
from ..system.identity import read_identity


class SlowProbes(NamedTuple):
    """The part of a survey that takes time."""

    facts: dict[str, Any]
    probe: Probe
    equipment: dict[str, Any]
    rivals: list[str]
    ssh_interfaces: list[str]
    # The machine's uptime when the probe began.
    probed_at: float | None = None
    identity: Mapping[str, Any] | None = None


def run_slow_probes(
    host: Host, before: Mapping[str, Any], probe_seconds: float, store: Mapping[str, Any] | None
) -> SlowProbes:
    identity = read_identity(host)
    if store and store.get("description"):
        sign_in(host, store["id"], store["description"], store.get("key"))
        write_markers(host, store, identity)
    rivals = rivals_of(host, store["id"], store.get("key")) if store else []
    facts, same_boot = read_gpu_facts(host), before.get("boot_id") == host.boot_id()
    # A probe holds the GPU, which would make the driver refuse a reset.
    with between_actions(host) as may_probe:
        probed_at = host.uptime()
        probe = probe_gpus(host, facts, before, same_boot, probe_seconds) if may_probe else Probe([], [], {})
        is_sound = may_probe and not (probe.findings or probe.problems)
        equipment = read_equipment(host, facts, probe_seconds if is_sound else 0)
    return SlowProbes(facts, probe, equipment, rivals, ssh_interfaces(host), probed_at, identity)


def take_survey(
    host: Host,
    cursor: Mapping[str, Any] | None,
    options: LogOptions,
    interfaces: Sequence[str] = (),
    probe_seconds: float = PROBE_SECONDS,
    store: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Ages in the result are seconds before the moment of return."""
    return survey_since(host, cursor, options, interfaces, run_slow_probes(host, cursor or {}, probe_seconds, store))


def survey_since(
    host: Host,
    cursor: Mapping[str, Any] | None,
    options: LogOptions,
    interfaces: Sequence[str],
    surroundings: SlowProbes,
    witness: LiveLogState | None = None,
    is_interim: bool = False,
) -> dict[str, Any]:
    """An interim reading follows a line at once. It takes no counter, which may not have caught up with the line."""
    before = cursor or {}
    same_boot = before.get("boot_id") == host.boot_id()
    facts, probe = surroundings.facts, surroundings.probe
    if is_interim:
        probe = Probe([], probe.problems, before.get("ecc_counts", {}))
    problems = list(probe.problems)
    # The log last: whatever a counter shows, or a rank has died of, its line is then in the log.
    links, ranks = read_links(host, interfaces), ranks_if_readable(host)
    # A new store must not repeat a repair that another has finished.
    repaired = None if cursor else last_repair(host)
    log = read_kernel_faults(host, cursor, replace(options, treated=repaired or options.treated), witness)
    boot_id, uptime = log["boot_id"], log["uptime"]
    problems += log["problems"]

    ports = {link["name"] for link in links}
    signals = [s for s in log["signals"] if s["kind"] != "link_flap" or s["interface"] in (None, *ports)]
    if repaired and repaired.get("boot_id") == boot_id:
        for signal in signals:
            signal["repaired"] = precedes(signal, repaired)
    # Where the log tells of a memory error, its word stands, and the counter is taken afresh by the next probe.
    told = {signal["gpu"] for signal in signals if signal["kind"] in HARDWARE_KINDS}
    ecc_counts = {gpu: count for gpu, count in probe.ecc_counts.items() if not told & {gpu, None}}
    for finding in probe.findings:
        if finding.kind != "memory_ecc" or finding.gpu in ecc_counts:
            signal = {"id": f"{boot_id}:probe:{finding.kind}:{finding.gpu}", "kind": finding.kind, "gpu": finding.gpu}
            signal.update(live=True, uptime=surroundings.probed_at)
            signals.append(dict(signal, demands_reboot=finding.demands_reboot, lines=[finding.text]))

    cordon = read_cordon(host)
    # Its line may have gone with a reboot, and its cordon must not stand with no verdict behind it.
    if cordon.get("owner") == GUARD and cordon.get("kind") in HARDWARE_KINDS and not told:
        signal = {"id": f"guard:{cordon.get('since')}", "kind": cordon["kind"], "gpu": cordon.get("gpu")}
        signals.append(dict(signal, live=True, lines=[f"the guard saw: {cordon.get('reason')}"]))

    logged = {name: log["flaps"].get(name, 0) + log["flaps"].get("", 0) for name in ports}
    carriers, counted_at = (
        before.get("carriers", {}) if same_boot else {},
        before.get("counted_at", before.get("uptime")),
    )
    unlogged, tally = ({}, with_lead(carriers, logged)) if is_interim else count_unlogged_flaps(links, logged, carriers)
    for name, count in unlogged.items():
        signal = {"id": f"{boot_id}:carrier:{name}:{tally[name]['ups']}", "kind": "link_flap", "interface": name}
        text = f"the carrier counter of {name} rose by {count}, with no line in the log"
        signals.append(dict(signal, count=count, age=max(uptime - counted_at, 0), untimed=True, lines=[text]))

    elapsed = host.uptime() - uptime
    for signal in signals:
        if "log_time" not in signal:
            signal.update(boot_id=boot_id, uptime=signal.get("uptime") or uptime)
        for key in ("age", "last_age"):
            signal[key] = signal.get(key, 0.0) + elapsed
        signal["flap_ages"] = [age + elapsed for age in signal.get("flap_ages", ())]

    had_carrier = (link["name"] for link in links if link["carrier_up_count"] or link["name"] in interfaces)
    in_use = sorted({*had_carrier, *(before.get("ports_in_use", ()) if same_boot else ())})
    absent = [name for name in interfaces if name not in in_use]
    # A Spark's uncabled ConnectX-7 leaves the bus by design.
    may_vanish = host.exists("/etc/nvidia/cx7-hotplug-enabled")
    if absent and not may_vanish:
        problems.append(f"there is no interface {', '.join(absent)}; check the NIC, or correct fleethealth_links")
    gpus = before.get("gpus", []) if is_interim else [gpu["address"] for gpu in facts["gpus"]]
    counts = {"carriers": tally, "ecc_counts": ecc_counts, "counted_at": counted_at if is_interim else uptime}
    identity = dict(surroundings.identity or {}, boot_id=boot_id)
    return {
        "boot_id": boot_id,
        "identity": identity,
        "hold": read_hold(host, identity),
        "cordon": read_closure(host, identity),
        "source": log["source"],
        "first_contact": not cursor,
        "signals": signals,
        "gaps": log["gaps"],
        "problems": problems,
        "links": links,
        "ports_down": ports_down(links, in_use, may_vanish),
        "ssh_interfaces": surroundings.ssh_interfaces,
        "rivals": surroundings.rivals,
        "ranks": ranks,
        "gpu": facts,
        "gpu_uuids": surroundings.probe.uuids or {},
        "equipment": surroundings.equipment,
        "cursor": dict(log["cursor"], uptime=uptime, ports_in_use=in_use, gpus=gpus, **counts),
    }
