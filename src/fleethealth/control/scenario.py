"""Scenario files: a fleet, its settings, and the signals that it gives."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ansible_collections.fleethealth.gpu.plugins.module_utils.findings import describe_signal
from fleethealth import PREFIX
from fleethealth.core.model import Kind, Signal
from fleethealth.core.settings import Policy, explain
from fleethealth.errors import InputError

MISTAKES_SHOWN = 10
Time = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, str_strip_whitespace=True)


class Takes(_Part):
    drain: Time = 4
    repair: Time = 3
    burn_in: Time = 3


class _Machine(_Part):
    name: str
    model: str | None = None
    link: str | list[str] | None = None
    failed_burn_ins: int = Field(0, ge=0)


class _Signal(_Part):
    at: Time
    machine: str
    kind: Annotated[Kind, BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)]
    job: str | None = None
    gpu: str | None = None
    interface: str | None = None
    demands_reboot: bool = False


class _File(_Part):
    duration: Time | None = None
    settings: dict[str, Any] | None = None
    takes: Takes = Takes()
    machines: list[_Machine] = Field(min_length=1)
    signals: list[_Signal] | None = None


@dataclass(frozen=True)
class Scenario:
    policy: Policy
    signals: list[Signal]
    duration: float
    takes: Takes
    failed_burn_ins: dict[str, int]


def _read(path: Path) -> _File:
    try:
        document = yaml.load(path.read_bytes(), getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    except OSError as error:
        raise InputError(f"it cannot be read: {error.strerror}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"it is not UTF-8 or UTF-16 text (byte {error.position}); save it as UTF-8") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"it is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise InputError("it is not a scenario, which is a mapping with `machines` and `signals`")
    try:
        return _File.model_validate(document)
    except ValidationError as error:
        known = [name for part in (_File, Takes, _Machine, _Signal) for name in part.model_fields]
        raise InputError("\n".join(explain(found, known) for found in error.errors()[:MISTAKES_SHOWN])) from error


def _scenario(file: _File) -> Scenario:
    given = {key.removeprefix(PREFIX): value for key, value in (file.settings or {}).items()}
    settings = {"mode": "repair", "ladder": ["gpu_reset", "reboot"], **given}
    variables = {machine.name: {**settings, "links": machine.link or []} for machine in file.machines}
    if len(variables) < len(file.machines):
        names = [machine.name for machine in file.machines]
        raise InputError(f"two machines are named {next(n for n in names if names.count(n) > 1)}; rename one")
    policy = Policy.from_variables(variables, prefix="settings.")
    signals = []
    for index, given_signal in enumerate(file.signals or ()):
        if given_signal.machine not in policy.hosts:
            raise InputError(f"signals.{index} names {given_signal.machine}, which is not under `machines`; add it")
        fields = dict(given_signal)
        signals.append(Signal(**fields, summary=describe_signal(fields)))
    return Scenario(
        Policy(policy.fleet, policy.hosts, rungs_set_up=True),
        signals,
        float("inf") if file.duration is None else file.duration,
        file.takes,
        {machine.name: machine.failed_burn_ins for machine in file.machines},
    )


def load_scenario(path: Path) -> Scenario:
    try:
        return _scenario(_read(path))
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
