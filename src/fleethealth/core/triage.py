"""Who is to blame. Rules T1 to T4 of the manual."""

import bisect
from collections.abc import Iterable, Sequence

from fleethealth.core.model import HARDWARE_KINDS, Evidence, Kind, Signal, Verdict
from fleethealth.core.settings import Policy
from fleethealth.text import duration

# One contained error prints a line for each channel that it hits. Lines further apart than this are a repeat.
CONTAINED_REPEAT_SECONDS = 10
FLAPS_KEPT_SECONDS = 3600
PRUNE_SECONDS = 600


class Triage:
    def __init__(self, evidence: Evidence, policy: Policy) -> None:
        self._evidence, self._policy, self._settings = evidence, policy, policy.fleet
        self._hardware_times: dict[str, list[float]] = {}

    def preview(self, batch: Iterable[Signal], now: float) -> None:
        """See a batch whole first: a hardware fault late in it clears the jobs that faulted just before."""
        self._hardware_times = {}
        for signal in batch:
            if signal.kind in HARDWARE_KINDS and signal.severity != "contained" and not signal.is_history:
                self._hardware_times.setdefault(signal.machine, []).append(signal.at)
        if abs(now - self._evidence.pruned_at) > PRUNE_SECONDS:
            self._prune(now)

    def judge(self, signal: Signal, machine_is_blamed: bool, now: float) -> list[Verdict]:
        if signal.kind in HARDWARE_KINDS:
            return self._hardware(signal, now)
        if now - signal.latest > self._settings.evidence_seconds:
            return []
        if signal.kind is Kind.APP_FAULT and signal.job is not None:
            return self._application(signal, signal.job, machine_is_blamed, now)
        if signal.kind is Kind.LINK_FLAP:
            links = self._policy.hosts[signal.machine].links_of(signal.interface)
            flaps = signal.flaps or ((signal.at, signal.at),)
            return [v for link in links for flap in flaps for v in self._flap(link, signal.machine, *flap, now)]
        return []

    def still_supports(self, verdict: Verdict) -> bool:
        """False once so many of a T3 verdict's jobs have been blamed that too few are left."""
        return not verdict.inferred or len(self._jobs_on(verdict.subject, verdict.gpu, verdict.at)) >= (
            self._settings.gpu_jobs
        )

    def close(self, machine: str) -> None:
        """What was counted on a machine ends with its repair."""
        self._evidence.contained_errors.pop(machine, None)
        for job in self._jobs_seen_on(machine):
            self._evidence.faults_by_job.get(job, {}).pop(machine, None)
        self._evidence.faults_by_gpu.pop(machine, None)

    def _jobs_seen_on(self, machine: str) -> set[str]:
        return {job for jobs in self._evidence.faults_by_gpu.get(machine, {}).values() for job in jobs}

    def _hardware(self, signal: Signal, now: float) -> list[Verdict]:
        reason = str(signal)
        if signal.severity == "contained":
            errors = self._evidence.contained_errors.setdefault(signal.machine, {})
            earlier = errors.get(signal.gpu or "")
            if earlier is None or signal.at - earlier > self._settings.evidence_seconds:
                earlier = errors[signal.gpu or ""] = signal.at
            if signal.latest - earlier <= CONTAINED_REPEAT_SECONDS:
                return []
            reason = f"repeated {reason}"
        for job in self._jobs_seen_on(signal.machine):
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
        on_gpu[job] = max(at, on_gpu.get(job, at))
        if machine_is_blamed or any(0 <= fault_at - at <= settings.framing_seconds for fault_at in soon):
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
            return [Verdict(now, "job", job, "T2", f"it faulted on {len(machines)} machines: {_listed(machines)}")]
        jobs = self._jobs_on(signal.machine, signal.gpu, now)
        if len(jobs) >= settings.gpu_jobs:
            reason = f"{len(jobs)} different jobs faulted on one GPU: {_listed(jobs)}"
            return [Verdict(now, "machine", signal.machine, "T3", reason, signal.gpu, inferred=True)]
        return []

    def _flap(self, link: str, machine: str, earliest: float, latest: float, now: float) -> list[Verdict]:
        evidence, settings = self._evidence, self._settings
        needed = min(settings.link_machines, self._policy.link_sizes[link])
        # A flap that only a counter showed, between surveys far apart, cannot be said to coincide with anything.
        if needed < 2 or latest - earliest > settings.link_quiet_seconds:
            return []
        last = evidence.blamed_links.get(link)
        if last is not None and latest - last <= settings.link_quiet_seconds:
            evidence.blamed_links[link] = max(last, latest)
            return []
        flaps = evidence.flaps.setdefault(link, [])
        bisect.insort(flaps, (latest, earliest, machine))
        window = settings.link_seconds
        start = bisect.bisect_left(flaps, (earliest - window,))
        end = bisect.bisect_left(flaps, (latest + window + settings.link_quiet_seconds + 1,))
        near = [flap for flap in flaps[start:end] if flap[1] <= latest + window]
        for opens in sorted({flap[0] for flap in near if flap[0] <= latest}):
            together = [flap for flap in near if flap[0] >= opens and flap[1] <= opens + window]
            machines = list(dict.fromkeys(flap[2] for flap in together))
            if len(machines) >= needed:
                evidence.blamed_links[link] = max(flap[0] for flap in together)
                del evidence.flaps[link]
                span = duration(max(window, *(flap[0] - flap[1] for flap in together)))
                return [Verdict(now, "link", link, "T4", f"{_listed(machines)} flapped within {span}")]
        return []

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
                gpus[gpu] = {job: at for job, at in jobs.items() if at >= oldest}
        evidence.blamed_jobs = {job: at for job, at in evidence.blamed_jobs.items() if at >= oldest}
        for flaps in evidence.flaps.values():
            del flaps[: bisect.bisect_left(flaps, (now - FLAPS_KEPT_SECONDS,))]


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:5]) + (f" and {len(names) - 5} more" if len(names) > 5 else "")
