"""What the core is told, what it remembers, and what it answers. Times are seconds on the controller's clock."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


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

    @property
    def latest(self) -> float:
        return self.at if self.last_at is None else self.last_at

    def __str__(self) -> str:
        return self.summary or self.kind.value


@dataclass
class Look:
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


@dataclass
class Survey:
    machine: str
    started_at: float
    look: Look
    signals: list[Signal] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    # The core does not read cursors. It only checks that this survey began where the last one ended.
    since: dict[str, Any] | None = None
    cursor: dict[str, Any] | None = None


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
    treated: "Mark | None" = None


@dataclass(frozen=True)
class Outcome:
    result: Result
    reason: str = ""
    boot_id: str | None = None
    log_time: float | None = None


@dataclass(frozen=True)
class Mark:
    """The end of a rung. The position in the log is exact; the time is for signals that have none."""

    at: float
    boot_id: str | None = None
    log_time: float | None = None

    def covers(self, signal: Signal) -> bool:
        if signal.boot_id == self.boot_id and signal.log_time is not None and self.log_time is not None:
            return signal.log_time <= self.log_time
        return signal.latest <= self.at


@dataclass
class Claim:
    step: Step
    driver: str
    lease_until: float


@dataclass
class Attempt:
    at: float
    action: Action
    result: Result
    reason: str


class Goal(StrEnum):
    """What a repair does next."""

    CORDON = "cordon"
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
    goal: Goal = Goal.CORDON
    goal_since: float = 0
    rung: Action | None = None
    attempts: list[Attempt] = field(default_factory=list)
    failed_burn_ins: int = 0
    # A fault that came after the last rung.
    relapse: Verdict | None = None
    released: bool = False
    inconclusive_tries: int = 0
    not_before: float = 0
    waiting_for: str | None = None
    needs_person: bool = False
    ticket: str | None = None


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
    treated: Mark | None = None
    past_repairs: list[PastRepair] = field(default_factory=list)
    expected_gpus: int = 0
    look: Look | None = None
    cursor: dict[str, Any] | None = None


@dataclass
class Evidence:
    """What triage has counted so far."""

    # Job, then machine: the times of its faults that count against the job.
    faults_by_job: dict[str, dict[str, list[float]]] = field(default_factory=dict)
    # Machine, then GPU, then job: the time of its last fault there.
    faults_by_gpu: dict[str, dict[str, dict[str, float]]] = field(default_factory=dict)
    # Machine, then GPU: the time of a contained memory error.
    contained_errors: dict[str, dict[str, float]] = field(default_factory=dict)
    # Link: the latest and earliest time of each flap, and its machine, in order.
    flaps: dict[str, list[tuple[float, float, str]]] = field(default_factory=dict)
    # Blamed jobs and links, with the time of their last fault or flap.
    blamed_jobs: dict[str, float] = field(default_factory=dict)
    blamed_links: dict[str, float] = field(default_factory=dict)
    pruned_at: float = 0


@dataclass
class Fleet:
    """All that is remembered."""

    machines: dict[str, Machine] = field(default_factory=dict)
    evidence: Evidence = field(default_factory=Evidence)
    # Kept so that a report needs no inventory.
    budget: int = 0
    job_blame_seconds: float = 0
    link_blame_seconds: float = 0


@dataclass(frozen=True, slots=True)
class Event:
    at: float
    type: str
    details: dict[str, Any]

    def as_json(self) -> dict[str, Any]:
        return {"at": self.at, "type": self.type, **self.details}


class Journal(list[Event]):
    def add(self, at: float, event_type: str, **details: Any) -> None:
        self.append(Event(at, event_type, details))

    def notice(self, at: float, machine: str, reason: str) -> None:
        self.add(at, "notice", machine=machine, reason=reason)
