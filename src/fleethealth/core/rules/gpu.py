"""Whether a GPU fault blames its job or its machine. Rules T1, T2, T3 and T7 of the manual."""

import bisect
from collections.abc import Iterable

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.values import listed
from fleethealth.core.model import HARDWARE_KINDS, Evidence, Kind, Signal, Verdict
from fleethealth.core.settings.policy import Policy
from fleethealth.text import duration

# One contained error prints a line for each channel that it hits. Lines further apart than this are a repeat.
CONTAINED_REPEAT_SECONDS = 10

# After a T7 ticket, faults this soon are the same storm, and are not counted towards another.
STORM_SECONDS = 600


class Triage:
    def __init__(self, evidence: Evidence, policy: Policy) -> None:
        self._evidence, self._policy, self._settings = evidence, policy, policy.fleet
        self._hardware_times: dict[str, list[float]] = {}

    def preview(self, batch: Iterable[Signal], now: float) -> None:
        """See a batch whole first: a hardware fault late in it clears the jobs that faulted just before."""
        self._hardware_times.clear()
        for signal in batch:
            if signal.kind in HARDWARE_KINDS and signal.severity != "contained" and not signal.excuse:
                self._hardware_times.setdefault(signal.machine, []).append(signal.at)
        if abs(now - self._evidence.pruned_at) > self._settings.evidence_seconds / 4:
            self._prune(now)

    def judge(self, signal: Signal, machine_is_blamed: bool, now: float) -> list[Verdict]:
        if signal.kind in HARDWARE_KINDS:
            return self._hardware(signal, now)
        settings = self._settings
        if signal.unclean_shutdown:
            return self._count_unexplained(signal, "a boot had no clean shutdown", settings.repeat_seconds, 1, now)
        if signal.kind is not Kind.APP_FAULT or now - signal.latest > settings.evidence_seconds:
            return []
        job = signal.job
        verdicts = self._application(signal, job, machine_is_blamed, now) if job else []
        if verdicts or machine_is_blamed or (job and self._is_blamed(job, signal.latest)):
            return verdicts
        what = f"job {job} keeps faulting here" if job else "faults from no known job"
        return self._count_unexplained(signal, what, settings.evidence_seconds, settings.unexplained_faults, now)

    def still_supports(self, verdict: Verdict, at: float) -> bool:
        """False once so many of a T3 verdict's jobs have been blamed, or their faults aged, that too few are left."""
        gpus = self._evidence.faults_by_gpu.get(verdict.subject, {})
        needed = self._settings.gpu_jobs
        return not verdict.inferred or any(len(self._jobs_on(verdict.subject, gpu, at)) >= needed for gpu in gpus)

    def _hardware(self, signal: Signal, now: float) -> list[Verdict]:
        reason = str(signal)
        if signal.severity == "contained":
            errors = self._evidence.contained_errors.setdefault(signal.machine, {})
            earlier = errors.get(signal.gpu or "")
            if earlier is None or signal.at - earlier > self._settings.evidence_seconds:
                earlier = errors[signal.gpu or ""] = signal.at
            if abs(signal.latest - earlier) <= CONTAINED_REPEAT_SECONDS:
                return []
            reason = f"repeated {reason}"
        for job in self._evidence.jobs_seen_on(signal.machine):
            times = self._evidence.faults_by_job.get(job, {}).get(signal.machine, [])
            times[:] = [at for at in times if at < signal.at - self._settings.framing_seconds]
        permanent = signal.severity == "permanent"
        return [Verdict(now, "machine", signal.machine, "T1", reason, signal.gpu, signal.demands_reboot, permanent)]

    def _is_blamed(self, job: str, at: float) -> bool:
        last = self._evidence.blamed_jobs.get(job)
        return last is not None and at - last <= self._settings.evidence_seconds

    def _jobs_on(self, machine: str, gpu: str | None, at: float) -> list[str]:
        jobs = self._evidence.faults_by_gpu.get(machine, {}).get(gpu or "", {})
        recent = (job for job, last in jobs.items() if at - last <= self._settings.evidence_seconds)
        return [job for job in recent if not self._is_blamed(job, at)]

    def _application(self, signal: Signal, job: str, machine_is_blamed: bool, now: float) -> list[Verdict]:
        evidence, settings, at = self._evidence, self._settings, signal.latest
        if self._is_blamed(job, at):
            evidence.blamed_jobs[job] = max(at, evidence.blamed_jobs[job])
            return []
        soon = self._hardware_times.get(signal.machine, ())
        on_gpu = evidence.faults_by_gpu.setdefault(signal.machine, {}).setdefault(signal.gpu or "", {})
        # A guess may blame a job, which costs nothing, but must not drain a machine.
        if signal.job_source == "sole_holder":
            evidence.guesses.setdefault(signal.machine, {})[job] = at
        else:
            on_gpu[job] = max(at, on_gpu.get(job, at))
        if machine_is_blamed or (soon and any(0 <= fault_at - at <= settings.framing_seconds for fault_at in soon)):
            return []
        by_machine = evidence.faults_by_job.setdefault(job, {})
        times = by_machine.setdefault(signal.machine, [])
        bisect.insort(times, at)
        # A hardware fault can still strike out the recent ones, so one from before them is kept too.
        del times[: max(bisect.bisect_left(times, times[-1] - settings.framing_seconds) - 1, 0)]

        machines = [name for name, seen in by_machine.items() if seen and at - seen[-1] <= settings.evidence_seconds]
        if len(machines) >= settings.job_machines:
            evidence.blamed_jobs[job] = at
            del evidence.faults_by_job[job]
            return [Verdict(now, "job", job, "T2", f"it faulted on {len(machines)} machines: {listed(machines)}")]
        if len(on_gpu) < settings.gpu_jobs:
            return []
        jobs = self._jobs_on(signal.machine, signal.gpu, now)
        if len(jobs) >= settings.gpu_jobs:
            reason = f"{len(jobs)} different jobs faulted on one GPU: {listed(jobs)}"
            return [Verdict(now, "machine", signal.machine, "T3", reason, signal.gpu, inferred=True)]
        return []

    def _count_unexplained(
        self, signal: Signal, what: str, seconds: float, for_notice: int, now: float
    ) -> list[Verdict]:
        """T7: a notice at the threshold, and a ticket at twice that, after which the count begins again."""
        if not signal.is_new:
            return []
        times = self._evidence.unexplained.setdefault(signal.machine, {}).setdefault(what, [])
        if len(times) >= 2 * for_notice:
            if abs(signal.at - times[-1]) < STORM_SECONDS:
                return []
            times.clear()
        times[:] = [at for at in times if signal.at - at <= seconds]
        times.append(signal.at)
        count = len(times)
        if count not in (for_notice, 2 * for_notice):
            return []
        reason = f"{what} ({count} in {duration(seconds)})"
        return [Verdict(now, "nobody", signal.machine, "T7", reason, opens_ticket=count > for_notice)]

    def _prune(self, now: float) -> None:
        evidence, oldest = self._evidence, now - self._settings.evidence_seconds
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
        longest = now - max(self._settings.evidence_seconds, self._settings.repeat_seconds)
        for machine, counts in list(evidence.unexplained.items()):
            evidence.unexplained[machine] = {
                what: times for what, times in counts.items() if times and times[-1] >= longest
            }
