"""The real controller, store and host code on stand-in machines, with no Ansible between them."""

import json
import time
from dataclasses import fields

from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import LogOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.sensors.base import SensorOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.survey import take_survey
from ansible_collections.fleethealth.gpu.plugins.module_utils.session import ledger
from fleethealth.control.answers import outcome_from
from fleethealth.control.configuration import configure
from fleethealth.control.controller import Controller
from fleethealth.control.decisions import decide
from fleethealth.core.engine import Driver
from fleethealth.core.model import Decision
from fleethealth.store.database import Store
from support.hosts import act, burn_in, host_of, install_tool

_WORKER = """if [ -e "$0.fails" ]; then echo '{"result": "fail", "reason": "wrong answer"}'
else echo '{"result": "pass", "gpus": [{"name": "GPU", "rounds": 1}]}'; fi"""
_SMI = """case "$*" in *reset*) echo successfully reset;;
*) echo "00000000:3B:00.0, $(cat "$0.ecc" 2>/dev/null || echo 0), None";; esac"""


def quick(machine):
    """The lab's tools are Python programs, which take most of a test's time."""
    install_tool(machine, "nvidia-smi", _SMI)
    install_tool(machine, "gpu-worker", _WORKER)
    return machine


def fail_burn_ins(machine, fails=True):
    flag = machine.path("/usr/bin/gpu-worker.fails")
    flag.touch() if fails else flag.unlink()


def set_ecc_count(machine, count):
    machine.write("/usr/bin/nvidia-smi.ecc", str(count))


def _as_sent(value):
    return json.loads(json.dumps(value))


class DirectFleet:
    probe_seconds = 5

    def __init__(self, state, hosts, **settings):
        """`hosts` has the machine that each name leads to."""
        self.state, self.settings, self.skew = str(state), {"mode": "repair", "ladder": ["gpu_reset"], **settings}, 0
        self.events, self.messages, self.steps = [], [], []
        self.use(hosts)

    def now(self):
        return time.time() + self.skew

    def use(self, hosts):
        """As if the inventory had been edited."""
        self.hosts = hosts
        configuration = configure(
            {"settings": dict.fromkeys(hosts, self.settings), "groups": {}, "folder": None}, self.state
        )
        self.store, self.policy = Store.open(configuration.state), configuration.policy
        self.controller = Controller(self.store, configuration, Driver("direct", 30), self.events.append, self.now)
        self.controller.messages = self.messages

    def read(self, names=None):
        """Surveys that have been made and not yet judged. `judge` takes them."""
        starts, started_at, results = self.controller.survey_starts(names or list(self.hosts)), self.now(), {}
        for name, start in _as_sent(starts).items():
            options = LogOptions(treated=start["treated"])
            host = self.policy.hosts[name]
            sensors = SensorOptions(*(getattr(host, field) for field in SensorOptions._fields))
            interfaces = [interface for names in host.links.values() for interface in names]
            machine = host_of(self.hosts[name])
            found = take_survey(
                machine, start["cursor"], options, interfaces, self.probe_seconds, start["store"], sensors
            )
            results[name] = {**_as_sent(found), "received_at": self.now()}
        return starts, started_at, results

    def judge(self, surveys):
        self.controller.observe(*surveys)

    def survey(self, names=None):
        self.judge(self.read(names))
        if self.controller.outlook()[1]:
            self.judge(self.read(names))

    def perform(self, step):
        """Returns what the step's role would."""
        machine, order = self.hosts[step.machine], _as_sent(self.controller.orders([step], lambda _step: {}))
        given = {
            key: value for key, value in order[step.machine].items() if key in {f.name for f in fields(ledger.Step)}
        }
        if step.action == "burn_in":
            result = burn_in(machine, "gpu-worker", given, expected_gpus=step.expected_gpus, equipment=step.equipment)
        else:
            result = act(machine, step.action.value, **given)
        if result.details.get("under_way"):
            machine.come_up()
            result = act(machine, step.action.value, **given)
        self.steps.append((step.machine, step.action.value, result.outcome))
        return outcome_from(_as_sent({**result.details, "outcome": result.outcome, "msg": result.reason}))

    def repair(self, until=None):
        """Run steps until none can start. One with the action `until` is returned, claimed and not run."""
        while steps := self.controller.advance():
            for step in steps:
                if step.action == until:
                    return step
                self.controller.record(step, self.perform(step))
        return None

    def run(self, names=None):
        """One pass. Returns the steps that were done, by name."""
        self.steps = []
        self.survey(names)
        self.repair()
        done = {}
        for name, action, outcome in self.steps:
            done.setdefault(name, []).extend([action] if outcome != "pending" else [])
        return {name: actions for name, actions in done.items() if actions}

    def person(self, command, *name, **flags):
        decision = Decision(self.now(), "ana", "because")
        return decide(self.store, self.policy, decision, lambda person: getattr(person, command)(*name, **flags))[0]

    def shown(self, name):
        return next(row for row in self.controller.status()["machines"] if row["name"] == name)

    def alerts(self):
        return sorted((alert["kind"], alert["subject"]) for alert in self.controller.status()["alerts"])
