"""The fleet's status in Prometheus' text format."""

import contextlib
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from fleethealth.core.model import State
from fleethealth.core.views.advice import KINDS
from fleethealth.errors import FleetHealthError


class _Status(Collector):
    def __init__(self, status: Mapping[str, Any]) -> None:
        self._status = status

    def collect(self) -> Iterator[GaugeMetricFamily]:
        def gauge(name: str, meaning: str, labels: str, values: Mapping[Any, float]) -> GaugeMetricFamily:
            family = GaugeMetricFamily(f"fleethealth_{name}", meaning, labels=labels.split())
            for key, value in values.items():
                family.add_metric(key if isinstance(key, tuple) else [key], value)
            return family

        status = self._status
        machines = {machine["name"]: machine for machine in status["machines"]}
        surveyed = {
            name: machine["surveyed_at"] or 0 for name, machine in machines.items() if machine["state"] != "retired"
        }
        states = [machine["state"] for machine in machines.values()]
        budgets = {"all": status["budget"], **{f"group {name}": of for name, of in status["group_budgets"].items()}}
        kinds = [alert["kind"] for alert in status["alerts"]]
        newest = max(surveyed.values(), default=0)
        yield gauge("last_survey_timestamp_seconds", "When a controller last surveyed any machine.", "", {(): newest})
        yield gauge("machines", "Machines by state.", "state", {s: states.count(s) for s in (*State, "unknown")})
        yield gauge(
            "machine_state", "1 for its state.", "machine state", {(n, m["state"]): 1 for n, m in machines.items()}
        )
        yield gauge("machine_surveyed_timestamp_seconds", "When its survey was last tried.", "machine", surveyed)
        needy = {name: machine["needs_person"] for name, machine in machines.items()}
        yield gauge("machine_needs_person", "1 if it needs a person.", "machine", needy)
        lost = {name: machine["reachability"] == "lost" for name, machine in machines.items()}
        yield gauge("machine_lost", "1 if it is lost.", "machine", lost)
        yield gauge("budget_slots", "The slots of a budget.", "budget", {n: of["limit"] for n, of in budgets.items()})
        yield gauge("budget_slots_used", "Those in use.", "budget", {n: of["used"] for n, of in budgets.items()})
        yield gauge("alerts_open", "Open alerts by kind.", "kind", {kind: kinds.count(kind) for kind in KINDS})
        undelivered = sum(backlog["waiting"] for backlog in status["undelivered"])
        yield gauge("undelivered_messages", "Messages that wait for a receiver that failed.", "", {(): undelivered})
        yield gauge("paused", "1 while the fleet is paused.", "", {(): status["paused"] is not None})


def metrics_text(status: Mapping[str, Any]) -> str:
    registry = CollectorRegistry()
    registry.register(_Status(status))
    return generate_latest(registry).decode()


def write_metrics(path: Path, status: Mapping[str, Any]) -> None:
    """Whole or not at all, since node_exporter may read it at any time."""
    draft = path.parent / f"{path.name}.{os.getpid()}"
    try:
        draft.write_text(metrics_text(status), "utf-8", "replace")
        draft.chmod(0o644)
        draft.replace(path)
    except OSError as error:
        with contextlib.suppress(OSError):
            draft.unlink()
        raise FleetHealthError(f"{path} cannot be written: {error.strerror}; check fleethealth_metrics_file") from error
