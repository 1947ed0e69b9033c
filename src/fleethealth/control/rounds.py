"""The playbook `remediate`: one pass in lockstep rounds. Each call runs in an Ansible worker that keeps nothing."""

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from ansible_collections.fleethealth.gpu.plugins.module_utils.host import lease_clock
from ansible_collections.fleethealth.gpu.plugins.plugin_utils.lease import driver_name
from fleethealth.control.answers import outcome_from
from fleethealth.control.configuration import Configuration, configure
from fleethealth.control.controller import Controller
from fleethealth.control.variables import collect, plain
from fleethealth.core.engine import Driver
from fleethealth.core.model import Action, Event, Step
from fleethealth.presentation import clock_time, event_line, plan_lines, status_lines

# Each round is an include within the last, and Ansible can nest only so deep. The next pass does the rest.
MAX_ROUNDS = 40


def configuration_of(task_vars: Mapping[str, Any]) -> Configuration:
    return configure(collect(task_vars["hostvars"], task_vars["groups"]["all"]))


def _lease(step: Step) -> dict[str, Any]:
    return {"until": lease_clock() + step.deadline - time.time()}


class Play:
    """`carried` is what the last call returned as `pass`."""

    def __init__(
        self, task_vars: Mapping[str, Any], carried: Mapping[str, Any] | None, check: bool, show: Callable[[str], None]
    ) -> None:
        self._hostvars, self._check, self._show = task_vars["hostvars"], check, show
        configuration = configuration_of(task_vars)
        machines = [name for name in plain(task_vars["ansible_play_batch"]) if name in configuration.policy.hosts]
        # The claims are those of ansible-playbook itself, which is this worker's parent.
        self._pass: dict[str, Any] = plain(carried) or {
            "driver": driver_name(os.getppid()),
            "machines": machines,
            "round": 0,
        }
        driver = Driver(self._pass["driver"], limit=frozenset(self._pass["machines"]))
        self._controller = Controller.open(configuration, driver, self._show_event, check)

    def _show_event(self, event: Event) -> None:
        self._show(event_line(event, clock_time))

    def _answer(self, **carried: Any) -> dict[str, Any]:
        # Ansible would put a change down to whichever host ran this. The steps report their own.
        return {"changed": False, "pass": {**self._pass, **carried}}

    def _registered(self, machine: str, name: str) -> dict[str, Any]:
        return dict(plain(self._hostvars[machine].get(name, {})))

    def begin(self) -> dict[str, Any]:
        return self._answer(starts=self._controller.survey_starts(self._pass["machines"]), started_at=time.time())

    def observe(self) -> dict[str, Any]:
        starts = self._pass.pop("starts")
        results = {machine: self._registered(machine, "survey_result") for machine in starts}
        self._controller.observe(starts, self._pass["started_at"], results)
        if not self._check:
            return self._answer(steps={})
        plan = self._controller.plan()
        self._show("\n".join(plan_lines(plan)))
        return {**self._answer(steps={}), **self.finish(), "plan": plan}

    def advance(self) -> dict[str, Any]:
        controller = self._controller
        for machine, order in self._pass["steps"].items():
            kept = self._registered(machine, "_fleethealth_outcome")
            result = kept["result"] if kept.get("epoch") == order["epoch"] else {}
            controller.record(
                Step(machine, Action(order["action"]), order["epoch"], order["deadline"]), outcome_from(result)
            )
        if self._pass["round"] >= MAX_ROUNDS:
            self._show(f"This pass has had its {MAX_ROUNDS} rounds. The next pass carries on from here.")
            return self._answer(steps={})
        while not (steps := controller.advance()) and (retry_at := controller.outlook()[0]):
            time.sleep(max(retry_at - time.time(), 0.1))
        return self._answer(steps=controller.orders(steps, _lease), round=self._pass["round"] + 1)

    def finish(self) -> dict[str, Any]:
        status = self._controller.status()
        self._show("\n".join(status_lines(status, time.time())))
        mine = set(self._pass["machines"])
        unseen = {m["name"]: m["survey_error"] for m in status["machines"] if m["name"] in mine and m["survey_error"]}
        return {"changed": False, "status": status, "not_surveyed": unseen}
