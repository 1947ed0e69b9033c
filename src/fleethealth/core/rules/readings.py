"""Rule S1 of the manual: several bad readings in a row raise a check's condition, and several good ones clear it."""

from collections.abc import Mapping

from fleethealth.core.checks import CHECKS, GOOD, JUDGES, SENSOR_FAILED, Finding, Reading, UnknownError
from fleethealth.core.checks.gpu import CLOCK_CAPPED, CLOCK_STUCK
from fleethealth.core.model import Condition, Journal, KeptSample, Machine, Response, Sample, State
from fleethealth.core.model.transitions import UNTOUCHED
from fleethealth.core.rules import baseline, fellows
from fleethealth.core.rules.context import Context, lifts
from fleethealth.core.rules.verdicts import Verdicts
from fleethealth.core.settings import HostSettings

# Their parts are GPUs, by address.
_OF_GPUS = ("gpu", "gpu_details", "nvlink_errors")
# A host that names a new part in every reading must not fill the store.
MAX_STREAKS = 200

# A check's code, and a part's name.
_Key = tuple[str, str]


def _limits(host: HostSettings) -> Mapping[str, float]:
    """An owner who locks a Spark's clock has already told the burn-in."""
    if host.burn_in_min_mhz is None:
        return host.limits
    return {CLOCK_STUCK.code: host.burn_in_min_mhz, CLOCK_CAPPED.code: host.burn_in_min_mhz, **host.limits}


@lifts("S1")
def _cannot_be_read_good(context: Context, machine: Machine, condition: Condition) -> str | None:
    host, (family, _colon, name) = context.policy.hosts.get(machine.name), (condition.sensor or "").partition(":")
    is_off = host and (family in host.skip_sensors or (family == "check" and name not in host.checks))
    if machine.state not in UNTOUCHED:
        return None
    boot_id = machine.look.boot_id if machine.look else None
    if CHECKS[condition.code].ends_with_boot and condition.boot_id and boot_id not in (None, condition.boot_id):
        return "it has booted again"
    return "its sensor is no longer read" if is_off else None


class Readings:
    def __init__(self, context: Context, journal: Journal, verdicts: Verdicts) -> None:
        self._context, self._journal, self._verdicts = context, journal, verdicts

    def judge(self, samples: Mapping[str, Mapping[str, Sample]]) -> None:
        """`samples` are by machine, and then by sensor."""
        context, fleet = self._context, self._context.fleet
        machines = [fleet.machines[name] for name in samples]
        machines = [each for each in machines if not (each.is_second_name or each.is_replaced)]
        for machine in machines:
            if (versions := samples[machine.name].get("versions")) and not versions.error:
                fellows.count_versions(fleet, machine, versions, context.now)
        for machine in machines:
            baseline.apply_declared(machine, context.policy.hosts[machine.name].expect)
            baseline.forget_unused_ports(machine, samples[machine.name])
            for sensor, sample in samples[machine.name].items():
                self._take(machine, sensor, sample)

    def _take(self, machine: Machine, sensor: str, sample: Sample) -> None:
        previous = machine.samples.get(sensor)
        if not (sample.parts or sample.error or previous or machine.conditions):
            return  # the machine has no such part
        machine.samples[sensor] = sample
        if previous and previous.boot_id != sample.boot_id:
            if sensor == "memory":
                machine.memory_before_boot = previous
            machine.streaks.pop(sensor, None)
            previous = None
        if (best := machine.best.get(sensor)) and not sample.error and best.keys() - sample.parts.keys():
            machine.best[sensor] = {name: known for name, known in best.items() if name in sample.parts}
        standing = {
            (each.code, each.gpu or each.part or ""): each for each in machine.conditions if each.sensor == sensor
        }
        before = machine.streaks.get(sensor, {})
        streaks = {(code, name): count for key, count in before.items() for code, _space, name in [key.partition(" ")]}
        suspects = {*standing, *(key for key, count in streaks.items() if count > 0)}
        findings = self._findings(machine, sensor, sample, None if previous and previous.error else previous, suspects)
        if not (findings or streaks):
            return
        after, held = {}, len(machine.conditions)
        for key, finding in findings.items():
            if count := self._count(machine, sensor, key, finding, streaks.get(key, 0), standing.get(key)):
                after[" ".join(key)] = count
        after = dict(list(after.items())[:MAX_STREAKS])
        machine.streaks.pop(sensor, None)
        machine.streaks.update({sensor: after} if after else {})
        if after != before or len(machine.conditions) != held:
            self._journal.kept_samples.append(KeptSample(machine.name, sensor, sample, previous))

    def _findings(
        self, machine: Machine, sensor: str, sample: Sample, previous: Sample | None, suspects: set[_Key]
    ) -> dict[_Key, Finding]:
        """The bad ones, and all of those that are suspected. A part that has gone has nothing wrong with it."""
        if sample.error:
            failure = f"its sensor {sensor} gives no reading: {sample.error}"
            return {**dict.fromkeys(suspects), (SENSOR_FAILED.code, sensor): failure}
        found: dict[_Key, Finding] = dict.fromkeys(suspects, GOOD)
        judges, limits = JUDGES.get(sensor.partition(":")[0], ()), _limits(self._context.policy.hosts[machine.name])
        reading = Reading(machine, sensor, sample, previous, {}, "", {})
        if sensor == "versions":
            reading.fellows = fellows.versions_of_fellows(self._context.fleet, machine)
        for reading.name, reading.values in sample.parts.items():
            for check, judge in judges:
                reading.limit = limits.get(check.code, check.limit or 0)
                reading.was_bad = bool(suspects) and (check.code, reading.name) in suspects
                try:
                    finding = judge(reading)
                except UnknownError:
                    finding = None
                if reading.was_bad or isinstance(finding, str):
                    found[check.code, reading.name] = finding
        return found

    def _is_evidence(self, machine: Machine, sensor: str) -> bool:
        """A machine that has just booted, or that a drain or a fault has taken apart, reads badly for good reason."""
        uptime, look = machine.samples[sensor].uptime, machine.look
        uptime = look.uptime if uptime is None and look else uptime
        if uptime is not None and uptime < self._context.policy.hosts[machine.name].settle_seconds:
            return False
        if machine.state not in (State.HEALTHY, State.CORDONED) or (look and look.cordon and look.cordon.is_out):
            return False
        has_gpu_fault = any(each.rule == "T1" and each.response is Response.REPAIR for each in machine.conditions)
        return not (has_gpu_fault and sensor in (*_OF_GPUS, "equipment"))

    def _count(
        self, machine: Machine, sensor: str, key: _Key, finding: Finding, streak: int, standing: Condition | None
    ) -> int:
        """Returns the new streak: bad readings before a condition, or below zero, good ones while it stands."""
        check, settings, now = CHECKS[key[0]], self._context.settings, self._context.now
        if standing is None:
            if not isinstance(finding, str) or not (check.is_event or self._is_evidence(machine, sensor)):
                return 0
            needed = min(check.readings or settings.bad_readings, settings.bad_readings)
            streak = min(max(streak, 0) + 1, needed)
            return 0 if streak == needed and self._raise(machine, sensor, key, finding) else streak
        if isinstance(finding, str):
            standing.last_at, standing.reason = now, finding
            return 0
        if finding is None:
            return min(streak, 0)
        streak = max(min(streak, 0) - 1, -settings.good_readings)
        is_recent = check.is_event and 0 <= now - (standing.last_at or standing.at) < settings.evidence_seconds
        # Once a rung has run, only a burn-in returns the machine.
        is_in_repair = standing.response is Response.REPAIR and machine.state not in UNTOUCHED
        if -streak < settings.good_readings or is_recent or is_in_repair:
            return streak
        self._verdicts.lift(machine, standing, "its readings are good again")
        return 0

    def _raise(self, machine: Machine, sensor: str, key: _Key, reason: str) -> bool:
        """False if nothing came of it, as in shadow."""
        check, part = CHECKS[key[0]], key[1] or None
        condition = Condition(self._context.now, "machine", machine.name, "S1", reason, code=check.code)
        condition.response, condition.min_rung, condition.sensor = check.response, check.min_rung, sensor
        condition.boot_id = machine.samples[sensor].boot_id
        if sensor in _OF_GPUS and check is not SENSOR_FAILED:
            condition.gpu, condition.gpu_uuid = part, machine.gpu_uuids.get(key[1])
        else:
            condition.part = part
        self._verdicts.deliver([condition], **({"live": True} if check.is_loss or check.is_relative else {}))
        return any(each is condition for each in machine.conditions)
