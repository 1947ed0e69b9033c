"""Every setting, with its default and its limits. In an inventory each name has the prefix `fleethealth_`."""

import difflib
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, field_validator

from ansible_collections.fleethealth.gpu.plugins.module_utils import gpu_check, gpu_probe, incidents, plain_host, rungs
from ansible_collections.fleethealth.gpu.plugins.module_utils.errors import HostError
from ansible_collections.fleethealth.gpu.plugins.module_utils.log_lines import Classifier
from ansible_collections.fleethealth.gpu.plugins.module_utils.values import as_argv, as_names
from fleethealth import PREFIX
from fleethealth.core.model import RUNGS, Action
from fleethealth.errors import InputError

HOUR, DAY = 3600, 86400


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return value


def _word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


Seconds = Annotated[float, BeforeValidator(_not_a_switch), Field(gt=0, le=366 * DAY)]
SecondsOrZero = Annotated[float, BeforeValidator(_not_a_switch), Field(ge=0, le=366 * DAY)]
Count = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=1)]
Threshold = Annotated[int, BeforeValidator(_not_a_switch), Field(ge=2)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_names)]
Command = Annotated[tuple[str, ...], BeforeValidator(as_argv)]


class _Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, use_attribute_docstrings=True)


class FleetSettings(_Settings):
    """These must be the same on every host."""

    state: str = Field("~/.local/state/fleethealth/state.db", min_length=1)
    """The SQLite file. A relative path starts at the inventory's folder."""
    ticket_dir: str | None = None
    """Where tickets are written, if not in `tickets` beside the state."""
    budget: int | str = 2
    """How many machines may be out at once: a count, or a percentage such as `10%`, rounded down to at least 1."""
    evidence_seconds: Seconds = DAY
    """How long an application fault or a contained memory error counts."""
    job_machines: Threshold = 3
    """T2: a job that faults on this many machines is to blame."""
    gpu_jobs: Threshold = 3
    """T3: a GPU on which this many jobs fault is to blame."""
    framing_seconds: SecondsOrZero = 600
    """Application faults this long before a hardware fault do not count against their job."""
    link_machines: Threshold = 3
    """T4: a link on which this many machines flap together is to blame."""
    link_seconds: Seconds = 5
    """T4: how close together those flaps must be."""
    link_quiet_seconds: Seconds = 600
    """T4: the episode ends after this long with no flap."""
    first_contact_seconds: SecondsOrZero = HOUR
    """On first contact, older faults are shown and not acted on."""
    relapse_seconds: SecondsOrZero = DAY
    """A machine repaired this recently starts one rung higher."""
    repeat_verdicts: Threshold = 4
    """This many verdicts within `repeat_seconds` quarantine a machine."""
    repeat_seconds: Seconds = 7 * DAY
    """See `repeat_verdicts`."""
    tries: Count = 3
    """How often a step that could not run is tried before a person is needed."""
    retry_seconds: Seconds = 10
    """The wait before a step is tried again."""
    stuck_seconds: Seconds = HOUR
    """A machine that has waited this long, for a slot, a drain or anything else, needs a person."""
    claim_seconds: Annotated[Seconds, Field(ge=3)] = 30
    """How long after `fleethealth run` has died another run adopts its steps."""
    survey_seconds: Seconds = 30
    """How often `fleethealth run` surveys the fleet while repairs go on."""

    @field_validator("budget", mode="before")
    @classmethod
    def _count_or_percentage(cls, value: object) -> int | str:
        text = str(value).replace(" ", "")
        if re.fullmatch(r"[0-9]{1,9}", text) and int(text) >= 1:
            return int(text)
        if re.fullmatch(r"[0-9]{1,3}(\.[0-9]+)?%", text) and 0 < float(text[:-1]) <= 100:
            return text
        raise ValueError("must be a whole number of at least 1, or a percentage up to 100%")

    def slots(self, fleet_size: int) -> int:
        if isinstance(self.budget, int):
            return self.budget
        return max(1, int(float(self.budget[:-1]) * fleet_size / 100 + 1e-9))


class HostSettings(_Settings):
    """These may differ by host or group."""

    managed: bool = True
    """False leaves a host of the inventory out of the fleet."""
    mode: Annotated[Literal["observe", "cordon", "repair"], BeforeValidator(_word)] = "observe"
    """`observe` only reports, `cordon` also closes a blamed machine to new work, and `repair` goes on to mend it."""
    links: dict[str, Names] = {}
    """Each switch or cable that the host is on, with its interfaces there. A bare name means every port."""
    ladder: tuple[Action, ...] = RUNGS
    """The rungs that may be used, lowest first. One that is not set up is skipped."""
    drain_command: Command = ()
    """Run on the host to ask jobs to checkpoint and leave."""
    resume_command: Command = ()
    """Run on the host on its return, to start what `drain_command` stopped."""
    drain_wait_seconds: SecondsOrZero = plain_host.DRAIN_WAIT_SECONDS
    """How long one pass waits for jobs to leave. The next pass waits again."""
    gpu_daemons: Names = ()
    """More process names that may hold the GPU of a drained machine."""
    driver_reload: bool = False
    """Reload the driver where nvidia-smi cannot reset the GPU. This can hang a Jetson."""
    reset_seconds: Seconds = rungs.RESET_SECONDS
    """How long each command of a reset may take."""
    reboot_seconds: Seconds = rungs.REBOOT_SECONDS
    """How long a reboot may take."""
    allow_reimage: bool = False
    """Allow `reimage_command` to erase this host."""
    reimage_command: Command = ()
    """Run on `flash_host` to reimage this host."""
    flash_host: str = "localhost"
    """Where `reimage_command` runs."""
    reimage_seconds: Seconds = rungs.REIMAGE_SECONDS
    """How long the flash may take, and then the return."""
    burn_in_seconds: Seconds = gpu_check.BURN_IN_SECONDS
    """How long the burn-in keeps the GPUs working."""
    burn_in_command: Command = ()
    """A program to run in place of the built-in burn-in worker."""
    xid_classes: dict[int, str] = {}
    """Xid numbers, each with the kind that it is to have."""
    patterns: tuple[dict[str, str], ...] = ()
    """More lines to recognise, each with a `pattern` and a `kind`."""
    trust_user_lines: bool = False
    """Count lines that user space wrote into the kernel log, for drills."""
    incident_seconds: Seconds = incidents.INCIDENT_SECONDS
    """Hardware lines this close together on one GPU are one incident."""
    app_incident_seconds: Seconds = incidents.APP_INCIDENT_SECONDS
    """Application lines this close together on one GPU are one incident, unless their pids differ."""
    probe_seconds: SecondsOrZero = gpu_probe.PROBE_SECONDS
    """How long nvidia-smi may take in a survey. 0 leaves it out."""
    survey_limit_seconds: Seconds = 180
    """How long the host's survey may take. After that it counts as silent."""
    host_root: str | None = None
    """A folder on the host to treat as its root. Files and commands resolve only inside it."""

    @field_validator("links", mode="before")
    @classmethod
    def _links(cls, value: object) -> object:
        if isinstance(value, str):
            value = [name.strip() for name in value.split(",") if name.strip()]
        if isinstance(value, list | tuple) and all(isinstance(name, str | int) for name in value):
            return dict.fromkeys(value, ())
        if isinstance(value, Mapping):
            return {name: interfaces or () for name, interfaces in value.items()}
        raise ValueError("must be a link's name, or a mapping from links' names to lists of interfaces")

    @field_validator("ladder", mode="before")
    @classmethod
    def _ladder(cls, value: object) -> object:
        listed = as_names(value)
        names = [_word(name) for name in listed] if isinstance(listed, list | tuple) else None
        if names is None or names != [rung for rung in RUNGS if rung in names]:
            raise ValueError(f"must list some of {', '.join(RUNGS)}, once each and in that order")
        return names

    @field_validator("xid_classes", "patterns")
    @classmethod
    def _classifier_takes(cls, value: Any) -> Any:
        try:
            Classifier(xid_classes=value) if isinstance(value, dict) else Classifier(patterns=value)
        except HostError as error:
            raise ValueError(str(error)) from error
        return value

    def not_set_up(self) -> dict[Action, str]:
        reasons = {Action.POWER_CYCLE: "this release has no power control"}
        if not self.allow_reimage:
            reasons[Action.REIMAGE] = f"{PREFIX}allow_reimage is off"
        elif not self.reimage_command:
            reasons[Action.REIMAGE] = f"{PREFIX}reimage_command is not set"
        return reasons

    def links_of(self, interface: str | None) -> list[str]:
        """A link that lists the interface wins over those that take every port."""
        port = incidents.port_of(interface or "")
        listed = [link for link, names in self.links.items() if port in map(incidents.port_of, names)]
        if interface is None and len(self.links) == 1:
            return list(self.links)
        return listed or [link for link, names in self.links.items() if not names]

    def step_seconds(self, action: Action) -> float:
        """The longest that a step can take, with room for Ansible itself."""
        longest = {
            Action.DRAIN: plain_host.HOOK_SECONDS + self.drain_wait_seconds,
            Action.GPU_RESET: 8 * self.reset_seconds,
            Action.REBOOT: self.reboot_seconds,
            Action.REIMAGE: 2 * self.reimage_seconds,
            Action.BURN_IN: self.burn_in_seconds + gpu_check.GRACE_SECONDS,
            Action.UNCORDON: plain_host.HOOK_SECONDS,
        }
        return longest.get(action, 0) + 300


@dataclass(frozen=True)
class Policy:
    """The settings of a whole fleet. Hosts are in the inventory's order."""

    fleet: FleetSettings
    hosts: Mapping[str, HostSettings]
    # In a simulation no rung needs a command.
    rungs_set_up: bool = False

    @cached_property
    def slots(self) -> int:
        return self.fleet.slots(len(self.hosts))

    @cached_property
    def link_sizes(self) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for host in self.hosts.values():
            for link in host.links:
                sizes[link] = sizes.get(link, 0) + 1
        return sizes

    @classmethod
    def from_variables(cls, variables: Mapping[str, Mapping[str, Any]], prefix: str = PREFIX) -> Self:
        """`variables` has each host's settings, without their prefix. Every mistake is reported at once."""
        mistakes: dict[str, list[str]] = {}
        fleets: dict[str, FleetSettings] = {}
        hosts: dict[str, HostSettings] = {}
        for name, given in variables.items():
            for_fleet = {key: value for key, value in given.items() if key in FleetSettings.model_fields}
            for_host = {key: value for key, value in given.items() if key not in for_fleet}
            fleet = _validated(FleetSettings, for_fleet, name, prefix, mistakes)
            host = _validated(HostSettings, for_host, name, prefix, mistakes)
            if fleet and host and host.managed:
                fleets[name], hosts[name] = fleet, host
        lines = [f"{mistake}{_where(names, len(variables))}" for mistake, names in mistakes.items()]
        lines = lines or _disagreements(fleets, prefix)
        if lines:
            raise InputError("\n".join(lines))
        if not hosts:
            raise InputError(f"the fleet is empty: every host has {prefix}managed set to false")
        return cls(next(iter(fleets.values())), hosts)


def _where(names: list[str], fleet_size: int) -> str:
    if len(names) == fleet_size:
        return ""
    return f" (on {', '.join(names[:3])}{f' and {len(names) - 3} more' if len(names) > 3 else ''})"


def explain(error: Mapping[str, Any], known: list[str], prefix: str = "") -> str:
    """One of pydantic's errors as a sentence."""
    name = prefix + ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(error["loc"][-1]).lower(), known, n=1)
        return f"{name} is not known; " + (f"did you mean {prefix}{close[0]}?" if close else "correct or remove it")
    if error["type"] == "missing":
        return f"{name} is missing; add it"
    problem = error["msg"].removeprefix("Value error, ").replace("Input should", "must")
    problem = problem.replace("valid tuple", "list").replace("valid dictionary", "mapping")
    # A command can hold a password.
    shown = "" if "command" in name else f" is {repr(error['input'])[:80]}"
    return f"{name}{shown}: {problem}"


def _validated(
    model: type[Any], given: Mapping[str, Any], host: str, prefix: str, mistakes: dict[str, list[str]]
) -> Any:
    try:
        return model.model_validate(given)
    except ValidationError as error:
        for found in error.errors():
            sentence = explain(found, [*FleetSettings.model_fields, *HostSettings.model_fields], prefix)
            mistakes.setdefault(sentence, []).append(host)
        return None


def _disagreements(fleets: Mapping[str, FleetSettings], prefix: str) -> list[str]:
    lines = []
    for key in FleetSettings.model_fields:
        examples = {getattr(settings, key): host for host, settings in reversed(list(fleets.items()))}
        if len(examples) > 1:
            values = " but ".join(f"{value!r} on {host}" for value, host in list(examples.items())[:2])
            lines.append(f"{prefix}{key} is {values}; it is fleet-wide, so set it once, for the group all")
    return lines
