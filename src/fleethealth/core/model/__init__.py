"""What the core is told, what it remembers, and what it answers. Times are seconds on the controller's clock."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_order import precedes
from fleethealth.core.model.jobs import Job, RankReport


class Kind(StrEnum):
    APP_FAULT = "app_fault"
    MEMORY_ECC = "memory_ecc"
    OFF_BUS = "off_bus"
    GPU_HARDWARE = "gpu_hardware"
    LINK_FLAP = "link_flap"
    NIC_LOST = "nic_lost"
    INFO = "info"


HARDWARE_KINDS = frozenset({Kind.MEMORY_ECC, Kind.OFF_BUS, Kind.GPU_HARDWARE})


class State(StrEnum):
    HEALTHY = "healthy"
    CORDONED = "cordoned"
    DRAINING = "draining"
    REMEDIATING = "remediating"
    VALIDATING = "validating"
    QUARANTINED = "quarantined"
    RETIRED = "retired"


HOLDS_SLOT = frozenset({State.DRAINING, State.REMEDIATING, State.VALIDATING, State.QUARANTINED})


class Action(StrEnum):
    CORDON = "cordon"
    DRAIN = "drain"
    GPU_RESET = "gpu_reset"
    REBOOT = "reboot"
    POWER_CYCLE = "power_cycle"
    REIMAGE = "reimage"
    BURN_IN = "burn_in"
    UNCORDON = "uncordon"


RUNGS = (Action.GPU_RESET, Action.REBOOT, Action.POWER_CYCLE, Action.REIMAGE)


class Result(StrEnum):
    DONE = "done"
    PENDING = "pending"  # not yet; ask again
    SKIPPED = "skipped"  # this machine cannot do it
    FAILED = "failed"
    INCONCLUSIVE = "inconclusive"  # it could not run, which says nothing of the GPU


@dataclass(slots=True)
class Signal:
    """One incident. It comes again under the same id when it has grown."""

    machine: str
    at: float
    kind: Kind
    id: str = ""
    is_new: bool = True
    last_at: float | None = None
    count: int = 1
    summary: str = ""
    lines: tuple[str, ...] = ()
    xid: int | None = None
    gpu: str | None = None
    pid: int | None = None
    process: str | None = None
    job: str | None = None
    job_reference: str | None = None
    # How the job was found. "sole_holder" is a guess: the culprit may have gone, and left a bystander.
    job_source: str | None = None
    interface: str | None = None
    # For each flap, the earliest and latest time at which it can have gone down.
    flaps: tuple[tuple[float, float], ...] = ()
    demands_reboot: bool = False
    severity: str | None = None
    # Where its last line stands in the machine's log.
    boot_id: str | None = None
    log_time: float | None = None
    # Found on first contact, and neither recent nor still true: shown, and no evidence.
    is_history: bool = False
    unclean_shutdown: bool = False
    # Why it was taken for no evidence, if it was. Set when it is judged, and kept for a replay.
    excuse: str | None = None
    # Its last line's number in the log; or, for what no line tells of, the machine's uptime when it was found.
    sequence: int | None = None
    uptime: float | None = None
    # The boots that have followed its own.
    later_boots: tuple[str, ...] = ()

    @property
    def latest(self) -> float:
        return self.at if self.last_at is None else self.last_at

    def __str__(self) -> str:
        return self.summary or self.kind.value


@dataclass(frozen=True)
class Decision:
    """An operator's command: when it was given, by whom and why."""

    at: float
    who: str
    why: str = ""

    def __str__(self) -> str:
        return f"{self.who}: {self.why}" if self.why else self.who


@dataclass
class Cordon:
    """A cordon or quarantine, as the machine itself shows it."""

    owner: str
    reason: str = ""
    # It has been drained or quarantined too.
    is_out: bool = False
    # The highest that the machine has seen.
    epoch: int = 0
    # This store is its owner.
    is_ours: bool = False


@dataclass
class SurveyStatus:
    """What the last survey found, other than signals."""

    at: float
    error: str | None = None
    reachable: bool = True
    problems: list[str] = field(default_factory=list)
    platform: str | None = None
    gpu_count: int = 0
    # How far its log has been read.
    boot_id: str | None = None
    log_time: float | None = None
    # Rungs that this machine cannot do, and why.
    unable: dict[Action, str] = field(default_factory=dict)
    is_controller: bool = False
    ssh_interfaces: list[str] = field(default_factory=list)
    # Ports that have had a carrier in this boot, and are now down or gone.
    ports_down: list[str] = field(default_factory=list)
    # Other stores that manage this machine.
    rivals: list[str] = field(default_factory=list)
    # Its model, release, driver and GPUs, for a ticket.
    facts: dict[str, Any] = field(default_factory=dict)
    # Its NVLinks, Fabric Manager and ports.
    equipment: dict[str, Any] = field(default_factory=dict)
    is_streamed: bool = False
    # Why `watch` had to survey it.
    not_streamed_because: str | None = None
    # The number of the last line read, and the machine's uptime then.
    sequence: int | None = None
    uptime: float | None = None
    # Which machine answered, and the hold and cordon that are noted on it.
    identity: dict[str, Any] = field(default_factory=dict)
    hold: Decision | None = None
    cordon: Cordon | None = None


@dataclass
class Silence:
    since: float
    last_seen_at: float
    # Only time during which the controller was looking, and nothing else explained the silence.
    observed: float = 0
    lost: bool = False
    # What else explains it: a dead link, or the controller's own network.
    excuse: str | None = None
    expected: bool = False


@dataclass
class Survey:
    machine: str
    started_at: float
    look: SurveyStatus
    signals: list[Signal] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    # The core does not read cursors. It only checks that this survey began where the last one ended.
    since: dict[str, Any] | None = None
    cursor: dict[str, Any] | None = None
    # None where it did not look.
    ranks: list[RankReport] | None = None


@dataclass
class Verdict:
    at: float
    blames: str
    subject: str
    rule: str
    reason: str
    gpu: str | None = None
    demands_reboot: bool = False
    permanent: bool = False
    # Drawn from what jobs did, not from the hardware's own word.
    inferred: bool = False
    # Drawn when only a slice of the fleet had been surveyed.
    awaits_fleet: bool = False
    interface: str | None = None
    opens_ticket: bool = False

    @property
    def weight(self) -> int:
        """A weightier verdict replaces a lighter one, which may yet be withdrawn."""
        return {"T5": 0, "L8": 1, "T3": 2, "person": 3}.get(self.rule, 4)


@dataclass(frozen=True)
class Step:
    machine: str
    action: Action
    epoch: int
    deadline: float
    # The same for every try at one action of one repair.
    token: str = ""
    reason: str = ""
    expected_gpus: int = 0
    treated: "LogPosition | None" = None
    # A drain past its deadline, where the settings allow it to end the jobs.
    force: bool = False
    # An earlier driver may have begun it. If it may not begin now, what was begun is still finished.
    adopted: bool = False
    finish_only: bool = False
    # The machine is silent, so these are all that a power cycle can know of it.
    unanswered: bool = False
    boot_id: str | None = None
    platform: str | None = None
    # For the first cordon: the boot that was last surveyed, and so the machine that was judged.
    judged_boot_id: str | None = None
    repair_started_at: float = 0
    claimed_at: float = 0
    equipment: dict[str, Any] | None = field(default=None, compare=False)
    # The machine that it is meant for. Any other refuses it.
    identity: dict[str, Any] | None = field(default=None, compare=False)
    takes_over: str | None = None


@dataclass(frozen=True)
class Outcome:
    result: Result
    reason: str = ""
    boot_id: str | None = None
    log_time: float | None = None
    # Pending because a job holds the GPU.
    busy: bool = False
    # The seconds within which the jobs that remain reach their time limits.
    patience: float = 0
    # It may have left something stopped, off or half flashed.
    unfinished: bool = False
    # A wait that needs a person at once, as for power that will not come back.
    urgent: bool = False
    # The end of the kernel log.
    log: tuple[str, ...] = ()
    # With `boot_id` and `log_time`, the mark of a rung's end or of a burn-in's start.
    sequence: int | None = None
    uptime: float | None = None


@dataclass(frozen=True)
class LogPosition:
    """A point in a machine's log, such as the end of a rung. Signals from before it are no evidence."""

    at: float
    boot_id: str | None = None
    log_time: float | None = None
    sequence: int | None = None
    uptime: float | None = None
    earlier_boots: tuple[str, ...] = ()

    @classmethod
    def of(cls, place: SurveyStatus | Outcome, at: float, earlier_boots: tuple[str, ...] = ()) -> "LogPosition":
        return cls(at, place.boot_id, place.log_time, place.sequence, place.uptime, earlier_boots)

    def covers(self, signal: Signal) -> bool:
        """The controller's clock decides only where the machine has not said where one of the two stands."""
        if self.boot_id is None or signal.boot_id is None:
            is_in_log = signal.boot_id == self.boot_id and signal.log_time is not None and self.log_time is not None
            if not is_in_log:
                return signal.latest <= self.at
        return precedes({key: getattr(signal, key) for key in _PLACE_OF_A_SIGNAL}, vars(self))


_PLACE_OF_A_SIGNAL = ("boot_id", "log_time", "sequence", "uptime", "later_boots")


@dataclass
class DrainTimer:
    """A drain's times as readings of its machine's uptime, which nobody can step."""

    boot_id: str | None
    surveyed_at: float
    asked_at: float
    # When it last heard of the jobs' time limits, and how far off those were.
    limit_heard_at: float
    limit_seconds: float


@dataclass
class Claim:
    step: Step
    driver: str
    lease_until: float
    lease_seconds: float | None = None


@dataclass
class Attempt:
    at: float
    action: Action
    result: Result
    reason: str


class Goal(StrEnum):
    """What a repair does next."""

    DRAIN = "drain"
    CLIMB = "climb"
    RUNG = "rung"
    BURN_IN = "burn_in"
    UNCORDON = "uncordon"
    QUARANTINE = "quarantine"


@dataclass
class Repair:
    id: int
    started_at: float
    goal: Goal = Goal.DRAIN
    goal_since: float = 0
    # Whether the machine itself bears the cordon. A lost one cannot until it is back.
    cordoned: bool = False
    # Work came back, as enabled services do after a reboot, so the goal waits for another drain.
    drain_again: bool = False
    # When the present drain first reached the machine and found work there.
    asked_at: float | None = None
    # When the jobs that it waits for reach their time limits.
    jobs_end_at: float = 0
    rung: Action | None = None
    attempts: list[Attempt] = field(default_factory=list)
    failed_burn_ins: int = 0
    # A fault that came after the last rung.
    relapse: Verdict | None = None
    released: bool = False
    # The rung's first driver has gone, so it may already have run.
    adopted: bool = False
    # It is in a wait that somebody chose, such as a hold or a window.
    rested: bool = False
    inconclusive_tries: int = 0
    not_before: float = 0
    waiting_for: str | None = None
    needs_person: bool = False
    # Why it came to need one. `waiting_for` can change without that.
    paged_for: str = ""
    ticket: str | None = None
    # The end of the kernel log at the cordon, and at the last failed burn-in.
    logs: dict[str, list[str]] = field(default_factory=dict)
    # None where the machine's uptime is not known, as in a simulation.
    drain_timer: DrainTimer | None = None
    # The boots that the machine was in when its rungs were chosen.
    boots: list[str] = field(default_factory=list)
    # Hardware faults heard of while a rung was under way. Its end will show whether they came after it.
    faults_in_rung: list[Signal] = field(default_factory=list)
    # The owner of a cordon that it inherits by a release.
    takes_over: str | None = None


@dataclass
class PastRepair:
    started_at: float
    ended_at: float
    rung: Action | None


@dataclass
class Machine:
    name: str
    state: State = State.HEALTHY
    since: float = 0
    reason: str = ""
    # Its place in the inventory. None once it has left, when it is remembered but not touched.
    position: int | None = None
    epoch: int = 0
    verdict: Verdict | None = None
    repair: Repair | None = None
    claim: Claim | None = None
    treated: LogPosition | None = None
    past_repairs: list[PastRepair] = field(default_factory=list)
    expected_gpus: int = 0
    # As of its last survey in good health.
    equipment: dict[str, Any] = field(default_factory=dict)
    look: SurveyStatus | None = None
    # When the last survey of it, good or bad, was judged.
    judged_at: float | None = None
    # When the latest survey that was taken began. What the machine had logged by then is known.
    heard_at: float | None = None
    cursor: dict[str, Any] | None = None
    silence: Silence | None = None
    hold: Decision | None = None
    # Those of its groups that have a budget. They are kept after it has left the inventory.
    groups: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)
    # When its latest reboots, power cycles and reimages began and ended.
    outages: list[tuple[float, float | None]] = field(default_factory=list)
    # Blamed, and not cordoned because too many machines are.
    capped: bool = False
    # The job and epoch of each rank that was last seen running on it.
    running_ranks: list[tuple[str, int]] = field(default_factory=list)
    # The machine that this record is about.
    identity: dict[str, Any] = field(default_factory=dict)
    # Names that lead to the same machine. Its faults are counted under the first only.
    other_names: list[str] = field(default_factory=list)
    is_second_name: bool = False
    # Another machine answers to its name in the middle of its repair.
    is_replaced: bool = False
    # Its last survey was made for another record, and was dropped.
    needs_survey: bool = False
    # Where its record went, if this is what is left under its old name.
    renamed_to: str | None = None
    # The times of its latest holds that have been lifted, and may still be noted on the machine.
    released_holds: list[float] = field(default_factory=list)


@dataclass
class PortBlame:
    reason: str
    last_at: float
    # Resting on nothing but flaps, which a link may yet explain.
    by_flaps: bool = False


@dataclass
class Ticket:
    machine: str
    at: float
    reason: str


@dataclass
class Evidence:
    """What triage has counted so far."""

    # Job, then machine: the times of its faults that count against the job.
    faults_by_job: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    # Machine, then GPU, then job: the time of its last fault there.
    faults_by_gpu: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    # Machine, then job: the time of the last fault that was only guessed to be that job's.
    guesses: dict[str, dict[str, float]] = field(default_factory=dict)
    # Machine, then GPU: the time of a contained memory error.
    contained_errors: dict[str, dict[str, float]] = field(default_factory=dict)
    # Link: the latest and earliest time of each flap, and its machine, in order.
    flaps: dict[str, list[tuple[float, float, str]]] = field(default_factory=dict)
    # Blamed jobs and links, with the time of their last fault or flap.
    blamed_jobs: dict[str, float] = field(default_factory=dict)
    blamed_links: dict[str, float] = field(default_factory=dict)
    # Blamed link, then machine: the time of its last flap in the episode. Under "", when it was last seen dead.
    episodes: dict[str, dict[str, float]] = field(default_factory=dict)
    # Machine: the times of its flaps that no link explains.
    own_flaps: dict[str, list[float]] = field(default_factory=dict)
    # Machine, then interface: when it was first seen down.
    ports_down: dict[str, dict[str, float]] = field(default_factory=dict)
    blamed_ports: dict[str, PortBlame] = field(default_factory=dict)
    silent_links: list[str] = field(default_factory=list)
    # Machine, then what it was: the times of faults that blame nobody yet.
    unexplained: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    # Machine, then rule: when a verdict in shadow was last recorded.
    shadowed: dict[str, dict[str, float]] = field(default_factory=dict)
    pruned_at: float = 0

    def jobs_seen_on(self, machine: str) -> set[str]:
        return set(self.guesses.get(machine, ())).union(*self.faults_by_gpu.get(machine, {}).values())

    def by_machine(self) -> tuple[dict[str, Any], ...]:
        """The tables whose keys are machines' names."""
        return (
            self.faults_by_gpu,
            self.guesses,
            self.contained_errors,
            self.unexplained,
            self.own_flaps,
            self.blamed_ports,
            self.shadowed,
            self.ports_down,
        )

    def close(self, machine: str) -> None:
        """What was counted on a machine ends with its repair."""
        for job in self.jobs_seen_on(machine):
            self.faults_by_job.get(job, {}).pop(machine, None)
        for counted in self.by_machine():
            counted.pop(machine, None)


class Severity(StrEnum):
    INFO = "info"
    WARNING = "warning"
    PAGE = "page"  # it needs a person


@dataclass
class Alert:
    kind: str
    # A machine, job or link; None for the whole fleet.
    subject: str | None
    severity: Severity
    reason: str
    since: float
    is_said: bool = True

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.subject}" if self.subject else self.kind


@dataclass
class Message:
    alert: Alert
    status: str  # firing, resolved or notice
    at: float
    ending: str = ""


@dataclass
class Fleet:
    """All that is remembered."""

    machines: dict[str, Machine] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    pause: Decision | None = None
    jobs: dict[str, Job] = field(default_factory=dict)
    # No machine answered the last survey, so the fault is more likely the controller's.
    blind: bool = False
    unwritten_tickets: list[Ticket] = field(default_factory=list)
    alerts: dict[str, Alert] = field(default_factory=dict)
    # Those that have been told of the open alerts.
    channels: list[str] = field(default_factory=list)
    metrics_failure: str | None = None
    ticket_failure: str | None = None
    cleared_out_at: float = 0
    # Kept so that a report needs no inventory.
    budget: int = 0
    group_budgets: dict[str, int] = field(default_factory=dict)
    # How long a blamed job, link or port is shown; not at all if its rule is in shadow.
    blame_seconds: dict[str, float] = field(default_factory=dict)


@dataclass(slots=True)
class Event:
    at: float
    type: str
    details: dict[str, Any]

    @property
    def subject(self) -> str | None:
        """The machine, job or link that it is about."""
        return self.details.get("machine") or self.details.get("subject")

    def as_json(self) -> dict[str, Any]:
        return {"at": self.at, "type": self.type, **self.details}


class Journal(list[Event]):
    def add(self, at: float, event_type: str, **details: Any) -> None:
        self.append(Event(at, event_type, details))

    def notice(self, at: float, machine: str | None, reason: str, **details: Any) -> None:
        """One about the whole fleet has no machine."""
        self.add(at, "notice", machine=machine, reason=reason, **details)
