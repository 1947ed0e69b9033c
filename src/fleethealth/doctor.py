"""What `doctor` makes of what it was told by a host, and of the controller's own set-up."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.sensor_settings import SENSORS
from fleethealth.control import bmcs
from fleethealth.control.answers import error_text, survey_from
from fleethealth.control.configuration import Configuration
from fleethealth.core.model import (
    RUNGS,
    Action,
    Fleet,
    Machine,
    State,
)
from fleethealth.core.operations.obstacles import duplicate_names, obstacle
from fleethealth.core.rules.names import IdentityIndex
from fleethealth.core.settings import HostSettings
from fleethealth.core.settings.policy import Policy
from fleethealth.errors import FleetHealthError
from fleethealth.notifications import wording
from fleethealth.store.backends import Sqlite
from fleethealth.store.database import Store

OK, WARN, FAIL = "ok", "warn", "fail"
_OF_A_SERVER = (
    "gpu",
    "gpu_details",
    "nvlink_errors",
    "pcie",
    "ethernet",
    "rdma",
    "edac",
    "disks",
    "filesystems",
)
# With less, the role `survey` leaves the BMC out.
_SURVEY_SECONDS_FOR_BMC = 60
_OF_A_BOARD = ("gpu", "thermal", "fan", "over_current", "power_mode", "ethernet", "memory", "filesystems")
# The first that matches Ansible's error: the cause, and the fix.
_ACCESS = (
    (
        "HOST IDENTIFICATION|Host key for .* has changed",
        "its host key has changed",
        "if you expected that, remove the old one with `ssh-keygen -R`, and ssh to it once",
    ),
    (
        "Host key verification|host key is known",
        "its host key is not known",
        "ssh to it once, and compare the key's fingerprint",
    ),
    (
        "not in the sudoers|may not run sudo|not allowed to (run|execute)|afraid I can't",
        "the user may not use sudo",
        "add the user to sudoers; or, only to observe, drop -b and join the group systemd-journal",
    ),
    ("Missing sudo password|password is required", "sudo wants a password", "give it by -K or --become-password-file"),
    ("must have a tty|terminal is required", "sudo wants a terminal", "turn requiretty off in sudoers, or give -K"),
    (
        "waiting for (become|privilege escalation)",
        "sudo did not answer",
        "give its password by -K, or check sudo by hand",
    ),
    ("Incorrect sudo password|Sorry, try again", "the sudo password is wrong", "correct it"),
    ("sudo: (command )?not found", "it has no sudo", "install sudo, or connect as root without -b"),
    (
        r"Permission denied \(|Permission denied,|authentication failures|incorrect (username/)?password",
        "it refuses the user or the key",
        "check ansible_user or -u, and the key, or give a password by -k",
    ),
    ("Could not resolve hostname", "its name does not resolve", "correct the name, or set ansible_host"),
    ("Connection refused", "nothing listens on its SSH port", "start sshd, or correct ansible_port"),
    (
        "timed out|No route to host|unreachable|Connection (closed|reset)|no answer",
        "it does not answer",
        "check its power, its network and ansible_host",
    ),
    (
        "interpreter .* was not found|python[\\d.]*: (command )?not found|No python",
        "its Python was not found",
        "install Python 3.8 or later, or correct ansible_python_interpreter",
    ),
    (
        "requires Python|SyntaxError",
        "its Python is too old",
        "JetPack 5 needs ansible-core 2.19; anything older needs a newer Python",
    ),
    ("temporary directory", "the user has no folder to work in", "set ansible_pipelining, or ansible_remote_tmp"),
)


class Finding(NamedTuple):
    check: str
    level: str
    found: str
    fix: str = ""


def _from_message(check: str, level: str, message: str) -> Finding:
    """Our own errors end with their fix."""
    found, _semicolon, fix = message.rpartition("; ")
    return Finding(check, level, found, fix) if found else Finding(check, level, message)


def _access(result: Mapping[str, Any]) -> Finding:
    error = error_text(result)
    for pattern, cause, fix in _ACCESS:
        if re.search(pattern, error, re.I):
            return Finding("access", FAIL, f"{cause} ({error[-160:]})", fix)
    return _from_message("access", FAIL, error)


def _links(host: HostSettings, survey: Mapping[str, Any]) -> Finding:
    ports = ", ".join(link["name"] for link in survey["links"] if link["carrier"]) or "no wired port"
    if not host.links:
        return Finding(
            "links", WARN, f"{ports} up, and on no named link", "set fleethealth_links, or no switch can be blamed"
        )
    return Finding("links", OK, f"{ports} up, on {', '.join(host.links)}")


def _sensors(host: HostSettings, survey: Mapping[str, Any]) -> Iterator[Finding]:
    def title(sensor: str) -> str:
        family, _colon, name = sensor.partition(":")
        return f"the check {name}" if name else SENSORS.get(family, family)

    readings, errors, unwatched = (survey.get(key, {}) for key in ("readings", "sensor_errors", "unwatched"))
    # `diagnose_bmc` speaks for that one, which can be read in two ways.
    readings, errors, unwatched = (
        {sensor: value for sensor, value in each.items() if sensor != bmcs.ON_THE_MACHINE}
        for each in (readings, errors, unwatched)
    )
    watched = [sensor for sensor, parts in readings.items() if any(parts.values())]
    yield Finding("sensors", OK, f"watched: {'; '.join(map(title, watched))}")
    # The rest are for other boards, or wait for a setting.
    usual = _OF_A_SERVER if survey["gpu"]["platform"] == "discrete" else _OF_A_BOARD
    said = {*watched, *errors, *unwatched, *host.skip_sensors}
    if absent := [sensor for sensor in usual if sensor not in said]:
        yield Finding("sensors", OK, f"it does not show: {'; '.join(map(title, absent))}")
    for unit in (unit for unit, read in readings.get("services", {}).items() if read.get("state") == "not-found"):
        yield Finding("sensors", FAIL, f"there is no unit {unit}", "correct fleethealth_required_services")
    if host.skip_sensors:
        yield Finding("sensors", OK, f"left out by fleethealth_skip_sensors: {', '.join(host.skip_sensors)}")
    for level, reasons in ((WARN, unwatched), (FAIL, errors)):
        for sensor, why in reasons.items():
            yield _from_message("sensors", level, f"cannot watch {title(sensor)}: {why}")


def _seen_by_bmc(parts: Mapping[str, Mapping[str, Any]], way: str) -> Finding:
    seen = {name: bool(parts.get(name)) for name in ("fans", "power supplies")}
    seen["event log"] = any("event" in values for values in parts.values())
    shown, lacking = (", ".join(name for name in seen if seen[name] is wanted) for wanted in (True, False))
    found = f"watched {way}: {shown}" if shown else f"it answers {way}"
    return Finding("bmc", OK if shown else WARN, f"{found}; it shows no {lacking}" if lacking else found)


def reads_its_own_bmc(answer: Mapping[str, Any]) -> bool:
    return any(answer.get("survey", {}).get("readings", {}).get(bmcs.ON_THE_MACHINE, {}).values())


def diagnose_bmc(host: HostSettings, answer: Mapping[str, Any], outside: Mapping[str, Any] | None) -> Iterator[Finding]:
    """`outside` is what came of reading it over the network, if that was tried."""
    survey, sensor = answer.get("survey", {}), bmcs.ON_THE_MACHINE
    if error := survey.get("sensor_errors", {}).get(sensor):
        yield _from_message("bmc", FAIL, f"cannot be read on the machine: {error}")
    if reads_its_own_bmc(answer):
        yield _seen_by_bmc(survey["readings"][sensor], "on the machine")
    elif outside is not None:
        (sample, is_off), way = bmcs.checked(outside, 0), f"by {bmcs.protocol_of(host)} from {host.power_host}"
        if sample.error:
            yield _from_message("bmc", FAIL, f"cannot be read {way}: {sample.error}")
        elif is_off:
            yield Finding("bmc", OK, f"it answers {way}, and says that the machine is off")
        else:
            yield _seen_by_bmc(sample.parts, way)
    elif why := survey.get("unwatched", {}).get(sensor):
        yield _from_message("bmc", WARN, f"not watched: {why}")
    elif sensor in host.skip_sensors or error or survey.get("gpu", {}).get("platform") != "discrete":
        return
    elif host.survey_limit_seconds < _SURVEY_SECONDS_FOR_BMC:
        fix = f"raise fleethealth_survey_limit_seconds to {_SURVEY_SECONDS_FOR_BMC}"
        yield Finding("bmc", WARN, "not watched: a slow BMC could make the machine count as silent", fix)
    else:
        fix = "if it has a BMC, set fleethealth_bmc_address, and fleethealth_power to redfish or ipmi"
        yield Finding("bmc", OK, "not watched: the machine shows none", fix)


def _ladder(name: str, policy: Policy, answer: Mapping[str, Any], unable: Mapping[Action, str]) -> Iterator[Finding]:
    host, obstacles = policy.hosts[name], {**unable, **policy.forbidden_rungs(name)}
    may_reload = host.can_be_power_cycled if host.driver_reload is None else host.driver_reload
    if answer["survey"]["gpu"]["platform"] == "spark" and not may_reload:
        obstacles[Action.GPU_RESET] = "a Spark refuses nvidia-smi's reset, and fleethealth_driver_reload is off"
    for rung in (each for each in RUNGS if each.kind.is_from_outside):
        tried = answer.get(rung)
        if tried and rung not in obstacles and tried.get("outcome") not in ("done", "pending"):
            obstacles[rung] = "it is set up wrongly"
            yield _from_message(rung, FAIL, error_text(tried))
    usable = [rung for rung in host.ladder if rung not in obstacles]
    skipped = "; ".join(f"no {rung}: {obstacles[rung]}" for rung in host.ladder if rung in obstacles)
    found = " > ".join(usable) or "no rung can be used"
    if set(usable) - {Action.REIMAGE}:
        yield Finding("ladder", OK, f"{found} ({skipped})" if skipped else found)
    else:
        yield Finding(
            "ladder",
            FAIL if host.mode == "repair" else WARN,
            f"{found} ({skipped})",
            "set one up, or repair it by hand",
        )


def _burn_in(host: HostSettings, ready: Mapping[str, Any]) -> Finding:
    level = FAIL if host.mode == "repair" else WARN
    if host.burn_in_command:
        return Finding("burn-in", OK, "by fleethealth_burn_in_command")
    if ready["libcuda"] is None:
        return Finding(
            "burn-in", WARN, "there is no ldconfig to ask for libcuda", "try the playbook fleethealth.gpu.burn_in"
        )
    if not ready["libcuda"]:
        return Finding("burn-in", level, "there is no libcuda.so.1", "install the driver's libcuda, then run ldconfig")
    if not ready["jit"]:
        return Finding(
            "burn-in",
            level,
            "there is no PTX compiler",
            "install libnvidia-ptxjitcompiler (JetPack 5: nvidia-l4t-3d-core)",
        )
    return Finding("burn-in", OK, "libcuda and its PTX compiler are there")


def diagnose_host(name: str, policy: Policy, answer: Mapping[str, Any]) -> Iterator[Finding]:
    host, ready, survey = policy.hosts[name], answer.get("readiness", answer), answer.get("survey", {})
    if "python" not in ready:
        yield _access(ready)
        return
    if ready["may_repair"]:
        yield Finding("access", OK, f"enough to repair, with Python {ready['python']}")
    else:
        yield Finding(
            "access",
            OK if host.mode == "observe" else FAIL,
            "enough only to observe",
            "to cordon and repair, use -b or ansible_become",
        )
    for setting in ready["missing"]:
        yield Finding(
            "commands",
            FAIL,
            f"the program of fleethealth_{setting} was not found",
            "install it, or correct the setting",
        )
    if "cursor" not in survey:
        yield _from_message("log", FAIL, error_text(survey))
        return
    gpu, look = survey["gpu"], survey_from(name, survey, None, 0, policy).look
    if ready["keeps_journal"]:
        yield Finding("log", OK, f"read from {survey['source']}")
    else:
        yield Finding(
            "log",
            WARN,
            f"read from {survey['source']}, and lost at a reboot",
            "mkdir /var/log/journal, and restart systemd-journald",
        )
    if gpu["platform"] == "none":
        yield Finding("platform", WARN, "it has no NVIDIA GPU", "set fleethealth_managed: false, if that is right")
        return
    parts = [
        gpu["platform"],
        gpu["release"],
        f"GPUs: {len(gpu['gpus'])}",
        f"driver {gpu['driver_version'] or gpu['driver']}",
    ]
    yield Finding("platform", OK, ", ".join(filter(None, parts)))
    yield from (_from_message("links" if "interface" in each else "platform", FAIL, each) for each in look.problems)
    yield _links(host, survey)
    yield from _sensors(host, survey)
    if host.scheduler == "none":
        yield Finding("scheduler", OK, "none: a cordon is a file")
    elif answer.get("scheduler", {}).get("outcome") == "done":
        yield Finding("scheduler", OK, answer["scheduler"]["msg"])
    else:
        said = error_text(answer.get("scheduler", {}))
        yield Finding(
            "scheduler",
            FAIL,
            said,
            "check fleethealth_scheduler_host, its client and fleethealth_scheduler_environment",
        )
    yield from _ladder(name, policy, answer, look.unable)
    yield _burn_in(host, ready)


def _recorded_fleet(configuration: Configuration) -> Fleet:
    try:
        with Store.scratch_copy(configuration.state).transaction(write=False) as records:
            return records.load_fleet()
    except FleetHealthError:  # `diagnose_controller` says what is wrong with it
        return Fleet()


def diagnose_identities(
    configuration: Configuration, answers: Mapping[str, Mapping[str, Any]]
) -> Iterator[tuple[str, Finding]]:
    """Names that lead to one machine, and cordons of which the store knows nothing. Each comes with its host."""
    policy, fleet = configuration.policy, _recorded_fleet(configuration)
    surveys = {name: answer["survey"] for name, answer in answers.items() if "cursor" in answer.get("survey", {})}
    looks = {name: survey_from(name, survey, None, 0, policy).look for name, survey in surveys.items()}
    # Hosts that were not asked, or do not answer, are taken as they were last seen.
    last_seen = {
        name: machine.look for name, machine in fleet.machines.items() if name in policy.hosts and machine.look
    }
    names = IdentityIndex({name: look.identity for name, look in {**last_seen, **looks}.items()})
    records = IdentityIndex({name: machine.identity for name, machine in fleet.machines.items()})
    for name, look in looks.items():
        if others := [other for other in names.find(look.identity) if other != name]:
            yield name, Finding("identity", FAIL, *duplicate_names(others)[1:])
        elif not (look.identity.get("serial") or look.identity.get("macs")):
            found = "it shows no serial or factory MAC address, so a rename is followed only within one boot"
            yield name, Finding("identity", WARN, found, "survey it as root, or rename it only while it stays up")
        known = [fleet.machines[each] for each in (name, *records.find(look.identity)) if each in fleet.machines]
        is_recorded = any(machine.operation or machine.state is State.RETIRED for machine in known)
        if not is_recorded and (stranger := obstacle(Machine(name, look=look))):
            yield name, Finding("cordon", FAIL, stranger.reason, stranger.fix)


def _writable(check: str, path: Path, setting: str) -> Finding:
    existing = next(each for each in (path, *path.parents) if os.path.lexists(each))
    folder = existing.parent if existing == path and existing.is_file() else existing
    if folder.is_dir() and os.access(existing, os.W_OK) and os.access(folder, os.W_OK):
        return Finding(check, OK, str(path))
    return Finding(
        check, FAIL, f"{path} cannot be written", f"check {existing} and its owner, or correct fleethealth_{setting}"
    )


def diagnose_controller(configuration: Configuration) -> Iterator[Finding]:
    state = configuration.state
    try:
        Store.scratch_copy(state)
    except FleetHealthError as error:
        yield _from_message("store", FAIL, str(error))
    else:
        yield (
            _writable("store", state.path, "state")
            if isinstance(state, Sqlite) and state.path
            else Finding("store", OK, str(state))
        )
    if configuration.tickets:
        yield _writable("tickets", configuration.tickets, "ticket_dir")
    if configuration.metrics and (
        configuration.metrics.is_dir() or not os.access(configuration.metrics.parent, os.W_OK)
    ):
        yield Finding("metrics", FAIL, f"{configuration.metrics} cannot be written", "correct fleethealth_metrics_file")
    if configuration.templates and not any((configuration.templates / name).is_file() for name in wording.REPLACEABLE):
        yield Finding(
            "templates", FAIL, f"{configuration.templates} has none", f"name them {', '.join(wording.REPLACEABLE)}"
        )
    for name in wording.REPLACEABLE:
        try:
            wording.environment(configuration.templates).get_template(name)
        except (jinja2.TemplateError, OSError, UnicodeError) as error:
            yield Finding("templates", FAIL, f"{name} is broken: {error}", "correct it, in fleethealth_template_dir")
    receivers = configuration.channels[1:]
    if not receivers:
        yield Finding(
            "notifications",
            WARN,
            "pages go only to the ticket folder",
            "set fleethealth_notify or fleethealth_webhooks",
        )
    for channel in receivers:
        try:
            channel.check()
        except FleetHealthError as error:
            yield _from_message("notifications", FAIL, f"{channel.label}: {error}")
        else:
            yield Finding("notifications", OK, channel.label)
