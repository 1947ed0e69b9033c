"""The core, driven by hand."""

from fleethealth.core.engine import Driver, Engine
from fleethealth.core.model import Fleet, Kind, Outcome, Result, Signal
from fleethealth.core.settings import Policy
from fleethealth.core.status import describe


class Harness:
    def __init__(self, machines="a b c d e f", per_host=None, **settings):
        self.now, self.driver, self.fleet = 1000.0, Driver("test"), Fleet()
        self._names, self._per_host, self._settings = machines.split(), per_host or {}, {"mode": "repair"}
        self.engine = None
        self.configure(**settings)

    def configure(self, **settings):
        self._settings.update(settings)
        variables = {name: {**self._settings, **self._per_host.get(name, {})} for name in self._names}
        journal = self.engine.journal if self.engine else []
        self.engine = Engine(self.fleet, Policy.from_variables(variables))
        self.engine.journal.extend(journal)

    def make(self, machine, kind, ago=0, **fields):
        return Signal(machine, self.now - ago, Kind(kind), **fields)

    def signal(self, machine, kind, after=1, **fields):
        self.now += after
        self.engine.judge([self.make(machine, kind, **fields)], self.now)

    def advance(self, driver=None):
        return self.engine.advance(driver or self.driver, self.now)

    def record(self, step, result="done", reason="", **mark):
        return self.engine.record(step, Outcome(Result(result), reason, **mark), self.now)

    def settle(self, until=None, **results):
        """Run steps until none can start. `results` gives an action's outcomes in turn; the rest are done."""
        results = {action: list(outcomes) for action, outcomes in results.items()}
        ran = []
        while steps := self.advance():
            for step in steps:
                if step.action == until:
                    return step
                self.now += 1
                ran.append(step.action.value)
                self.record(step, (results.get(step.action) or ["done"]).pop(0), f"{step.action} said so")
        return ran

    def state(self, machine):
        return self.fleet.machines[machine].state.value

    def shown(self, machine):
        return next(row for row in describe(self.fleet, self.now)["machines"] if row["name"] == machine)

    def events(self, event_type):
        return [event.details for event in self.engine.journal if event.type == event_type]

    def verdicts(self):
        return [(verdict["rule"], verdict["subject"]) for verdict in self.events("verdict")]
