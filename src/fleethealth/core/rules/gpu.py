"""Whether a GPU fault blames its job or its machine. Rules T1, T2, T3 and T7 of the manual."""

import bisect
from collections.abc import Iterable

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.values import listed
from fleethealth.core.model import (
    HARDWARE_KINDS,
    Condition,
    Evidence,
    Kind,
    Machine,
    Signal,
    State,
)
from fleethealth.core.rules.context import Context, last_seen, lifts, on_signal
from fleethealth.text import duration

# One contained error prints a line for each channel that it hits. Lines further apart than this are a repeat.
CONTAINED_REPEAT_SECONDS = 10

# After a T7 ticket, faults this soon are the same storm, and are not counted towards another.
STORM_SECONDS = 600


@on_signal("T1", *HARDWARE_KINDS)
def hardware_fault(context: Context, signal: Signal) -> list[Condition]:
    evidence, settings, reason = context.evidence, context.settings, str(signal)
    if signal.severity == "contained":
        errors = evidence.contained_errors.setdefault(signal.machine, {})
        earlier = errors.get(signal.gpu or "")
        if earlier is None or signal.at - earlier > settings.evidence_seconds:
            earlier = errors[signal.gpu or ""] = signal.at
        if abs(signal.latest - earlier) <= CONTAINED_REPEAT_SECONDS:
            return []
        reason = f"repeated {reason}"
    for job in evidence.jobs_seen_on(signal.machine):
        times = evidence.faults_by_job.get(job, {}).get(signal.machine, [])
        times[:] = [at for at in times if at < signal.at - settings.framing_seconds]
    fault = Condition(context.now, "machine", signal.machine, "T1", reason, signal.gpu, gpu_uuid=signal.gpu_uuid)
    fault.demands_reboot, fault.permanent = signal.demands_reboot, signal.severity == "permanent"
    fault.code = "row_remap_failed" if fault.permanent else signal.kind.value
    return [fault]


@on_signal("T2", Kind.APP_FAULT)
def job_faults_on_many_machines(context: Context, signal: Signal) -> list[Condition]:
    evidence, settings, job, at = context.evidence, context.settings, signal.job, signal.latest
    if not job or _is_stale(context, signal):
        return []
    if _is_job_blamed(context, job, at):
        evidence.blamed_jobs[job] = max(at, evidence.blamed_jobs[job])
        # It may have been blamed while T2 was in shadow.
        is_known = "T2" in settings.shadow_rules or ("job", job) in context.conditions_of
        return [] if is_known else [Condition(context.now, "job", job, "T2", "it goes on faulting")]
    if _is_the_machines(context, signal):
        return []
    by_machine = evidence.faults_by_job.setdefault(job, {})
    times = by_machine.setdefault(signal.machine, [])
    bisect.insort(times, at)
    # A hardware fault can still strike out the recent ones, so one from before them is kept too.
    del times[: max(bisect.bisect_left(times, times[-1] - settings.framing_seconds) - 1, 0)]
    machines = [name for name, seen in by_machine.items() if seen and at - seen[-1] <= settings.evidence_seconds]
    if len(machines) < settings.job_machines:
        return []
    evidence.blamed_jobs[job] = at
    del evidence.faults_by_job[job]
    return [Condition(context.now, "job", job, "T2", f"it faulted on {len(machines)} machines: {listed(machines)}")]


@last_seen("T2")
def _last_fault_of_job(evidence: Evidence, condition: Condition) -> float | None:
    return evidence.blamed_jobs.get(condition.subject)


@on_signal("T3", Kind.APP_FAULT)
def many_jobs_fault_on_one_gpu(context: Context, signal: Signal) -> list[Condition]:
    evidence, job, at, needed = context.evidence, signal.job, signal.latest, context.settings.gpu_jobs
    if not job or _is_stale(context, signal) or _is_job_blamed(context, job, at):
        return []
    on_gpu = evidence.faults_by_gpu.setdefault(signal.machine, {}).setdefault(signal.gpu or "", {})
    # A guess may blame a job, which costs nothing, but must not drain a machine.
    if signal.job_source == "sole_holder":
        evidence.guesses.setdefault(signal.machine, {})[job] = at
    else:
        on_gpu[job] = max(at, on_gpu.get(job, at))
    if len(on_gpu) < needed or _is_the_machines(context, signal):
        return []
    jobs = _jobs_on(context, signal.machine, signal.gpu, context.now)
    if len(jobs) < needed:
        return []
    reason = f"{len(jobs)} different jobs faulted on one GPU: {listed(jobs)}"
    gpu, uuid = signal.gpu, signal.gpu_uuid
    return [Condition(context.now, "machine", signal.machine, "T3", reason, gpu, inferred=True, gpu_uuid=uuid)]


def still_supports(context: Context, verdict: Condition, at: float) -> bool:
    """False once so many of a T3 verdict's jobs have been blamed, or their faults aged, that too few are left."""
    gpus, needed = context.evidence.faults_by_gpu.get(verdict.subject, {}), context.settings.gpu_jobs
    return not verdict.inferred or any(len(_jobs_on(context, verdict.subject, gpu, at)) >= needed for gpu in gpus)


@lifts("T3")
def _too_few_jobs_are_left(context: Context, machine: Machine, condition: Condition) -> str | None:
    # A cordoned machine runs no new job and can give no new evidence, so its verdict waits with it.
    has_expired = machine.state is State.HEALTHY and not still_supports(context, condition, context.now)
    return "its evidence has expired" if has_expired else None


@on_signal("T7", Kind.APP_FAULT, Kind.INFO)
def unexplained_faults(context: Context, signal: Signal) -> list[Condition]:
    """A notice at the threshold, and a ticket at twice that, after which the count begins again."""
    settings, job = context.settings, signal.job
    if not signal.is_new:
        return []
    if signal.unclean_shutdown:
        what, seconds, for_notice = "a boot had no clean shutdown", settings.repeat_seconds, 1
    elif (
        signal.kind is not Kind.APP_FAULT
        or _is_stale(context, signal)
        or context.is_blamed(signal.machine)
        or (job and _is_job_blamed(context, job, signal.latest))
    ):
        return []
    else:
        what = f"job {job} keeps faulting here" if job else "faults from no known job"
        seconds, for_notice = settings.evidence_seconds, settings.unexplained_faults
    times = context.evidence.unexplained.setdefault(signal.machine, {}).setdefault(what, [])
    if len(times) >= 2 * for_notice:
        if abs(signal.at - times[-1]) < STORM_SECONDS:
            return []
        times.clear()
    times[:] = [at for at in times if signal.at - at <= seconds]
    times.append(signal.at)
    count = len(times)
    if count not in (for_notice, 2 * for_notice):
        return []
    reason, code = f"{what} ({count} in {duration(seconds)})", "unclean_shutdown" if signal.unclean_shutdown else ""
    return [Condition(context.now, "nobody", signal.machine, "T7", reason, opens_ticket=count > for_notice, code=code)]


def _is_stale(context: Context, signal: Signal) -> bool:
    return context.now - signal.latest > context.settings.evidence_seconds


def _is_job_blamed(context: Context, job: str, at: float) -> bool:
    last = context.evidence.blamed_jobs.get(job)
    return last is not None and at - last <= context.settings.evidence_seconds


def _is_the_machines(context: Context, signal: Signal) -> bool:
    """Whether a job's fault is put down to its machine, which is blamed, or is about to be."""
    soon, at = context.hardware_times.get(signal.machine), signal.latest
    is_framed = soon is not None and any(0 <= fault_at - at <= context.settings.framing_seconds for fault_at in soon)
    return is_framed or context.is_blamed(signal.machine)


def _jobs_on(context: Context, machine: str, gpu: str | None, at: float) -> list[str]:
    jobs = context.evidence.faults_by_gpu.get(machine, {}).get(gpu or "", {})
    recent = (job for job, last in jobs.items() if at - last <= context.settings.evidence_seconds)
    return [job for job in recent if not _is_job_blamed(context, job, at)]


def preview(context: Context, batch: Iterable[Signal]) -> None:
    """See a batch whole first: a hardware fault late in it clears the jobs that faulted just before."""
    context.hardware_times.clear()
    for signal in batch:
        if signal.kind in HARDWARE_KINDS and signal.severity != "contained" and not signal.excuse:
            context.hardware_times.setdefault(signal.machine, []).append(signal.at)
    if abs(context.now - context.evidence.pruned_at) > context.settings.evidence_seconds / 4:
        _prune(context)


def _prune(context: Context) -> None:
    evidence, settings, now = context.evidence, context.settings, context.now
    oldest = now - settings.evidence_seconds
    evidence.pruned_at = now
    evidence.faults_by_job = {
        job: by_machine
        for job, by_machine in evidence.faults_by_job.items()
        if any(times and times[-1] >= oldest for times in by_machine.values())
    }
    for gpus in evidence.faults_by_gpu.values():
        for gpu, jobs in gpus.items():
            gpus[gpu] = jobs and {job: at for job, at in jobs.items() if at >= oldest}
    for machine, jobs in evidence.guesses.items():
        evidence.guesses[machine] = {job: at for job, at in jobs.items() if at >= oldest}
    evidence.blamed_jobs = {job: at for job, at in evidence.blamed_jobs.items() if at >= oldest}
    longest = now - max(settings.evidence_seconds, settings.repeat_seconds)
    for machine, counts in list(evidence.unexplained.items()):
        evidence.unexplained[machine] = {
            what: times for what, times in counts.items() if times and times[-1] >= longest
        }
    evidence.own_flaps = {name: times for name, times in evidence.own_flaps.items() if times and times[-1] >= oldest}
    evidence.spaced_flaps = {name: ats for name, ats in evidence.spaced_flaps.items() if ats and ats[-1] >= oldest}
    evidence.blamed_ports = {name: each for name, each in evidence.blamed_ports.items() if each.last_at >= longest}
