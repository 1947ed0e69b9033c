"""Which BMCs are read over the network and when, and what their answers become."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from fleethealth.control.answers import error_text, samples_from
from fleethealth.control.replies import checked_readings
from fleethealth.core.engine import Engine
from fleethealth.core.model import Machine, Sample, State
from fleethealth.core.settings import HostSettings
from fleethealth.core.settings.policy import Policy

# A sensor apart from the machine's own, so that the failures of one break no run of readings of the other.
ON_THE_MACHINE, FROM_OUTSIDE = "bmc", "bmc:network"
# BMCs lock an account after a few refusals, and the power rung needs that account.
REFUSED_WAIT_SECONDS = 3600
# The module ends by itself well within this.
READ_SECONDS = 240
_REFUSED = {"login": {"refused": 1.0}}


def protocol_of(host: HostSettings) -> str | None:
    """How its BMC can be read over the network, if it is to be."""
    if not host.bmc_address or ON_THE_MACHINE in host.skip_sensors:
        return None
    return host.power if host.power in ("redfish", "ipmi") else "redfish" if host.reimage == "redfish" else None


def order_for(host: HostSettings) -> dict[str, Any]:
    """As `playbooks/tasks/bmc.yml` takes it."""
    return {"protocol": protocol_of(host), "host": host.power_host, "seconds": READ_SECONDS}


def _reads_its_own(machine: Machine, policy: Policy, now: float) -> bool:
    sample = machine.samples.get(ON_THE_MACHINE)
    patience = 2 * (policy.hosts[machine.name].slow_sensor_seconds + policy.fleet.survey_seconds) + READ_SECONDS
    return bool(sample and any(sample.parts.values()) and now - sample.at < patience)


def _is_wanted(machine: Machine, policy: Policy, now: float) -> bool:
    if machine.state is State.RETIRED or machine.is_second_name or machine.is_replaced or not machine.is_expected:
        return False
    return bool(protocol_of(policy.hosts[machine.name])) and not _reads_its_own(machine, policy, now)


def _is_refused(machine: Machine, now: float) -> bool:
    last = machine.samples.get(FROM_OUTSIDE)
    return bool(last and last.parts == _REFUSED and 0 <= now - last.at < REFUSED_WAIT_SECONDS)


def is_due(machine: Machine, policy: Policy, now: float) -> bool:
    last = machine.samples.get(FROM_OUTSIDE)
    is_fresh = last and 0 <= now - last.at < policy.hosts[machine.name].slow_sensor_seconds
    return _is_wanted(machine, policy, now) and not (is_fresh or _is_refused(machine, now))


def has_failed(machine: Machine) -> bool:
    return FROM_OUTSIDE in machine.samples and machine.samples[FROM_OUTSIDE].error is not None


def checked(result: Mapping[str, Any], at: float) -> tuple[Sample, bool]:
    """The sample in the module's answer, and whether the machine is off."""
    reply = checked_readings(result)
    sample = samples_from(reply, at).get(ON_THE_MACHINE) if "readings" in reply else None
    if sample is None:
        return Sample(at, error=f"{error_text(reply)[:300]}; check fleethealth_power_host"), False
    if sample.error and reply.get("refused"):
        sample = replace(sample, parts={name: dict(values) for name, values in _REFUSED.items()})
    return sample, bool(reply.get("is_off"))


def sample_from(machine: Machine, at: float, result: Mapping[str, Any]) -> Sample:
    sample, is_off = checked(result, at)
    if not is_off:
        return sample
    # Each part that is known stays, with no values. One that was left out would count as mended, and be forgotten.
    standing = (each.part or "" for each in machine.conditions if each.sensor == FROM_OUTSIDE)
    return Sample(at, {name: {} for name in (*machine.best.get(FROM_OUTSIDE, ()), *standing)})


def wind_down(engine: Engine, names: Iterable[str], now: float) -> None:
    """Where a BMC is no longer read over the network, empty samples clear what came of that."""
    for machine in (engine.fleet.machines[name] for name in names):
        if FROM_OUTSIDE not in machine.samples or _is_wanted(machine, engine.policy, now) or _is_refused(machine, now):
            continue
        if any(each.sensor == FROM_OUTSIDE for each in machine.conditions):
            engine.judge_samples({machine.name: {FROM_OUTSIDE: Sample(now)}}, now)
        else:
            for by_sensor in (machine.samples, machine.best, machine.streaks):
                by_sensor.pop(FROM_OUTSIDE, None)
