"""What people are told."""

from dataclasses import dataclass
from enum import StrEnum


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
    # Of the kind `condition`: which one.
    code: str | None = None

    @property
    def key(self) -> str:
        name = self.code or self.kind
        return f"{name}:{self.subject}" if self.subject else name


@dataclass
class Message:
    alert: Alert
    status: str  # firing, resolved or notice
    at: float
    ending: str = ""


@dataclass
class Ticket:
    machine: str
    at: float
    reason: str
