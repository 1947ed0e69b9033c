"""One machine's BMC under the real controller and store, with no Ansible between them."""

import json
import time

from ansible_collections.fleethealth.gpu.plugins.module_utils.common.sensor_settings import SENSORS
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import LogOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.bmc.from_outside import read_bmc
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.sensors.base import SensorOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.survey import take_survey
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host
from fleethealth.control.configuration import configure
from fleethealth.control.controller import Controller
from fleethealth.control.decisions import decide
from fleethealth.core.engine import Driver
from fleethealth.core.model import Decision
from fleethealth.store.database import Store
from support.hosts import host_of

_ONLY_THE_BMC = SensorOptions(skip_sensors=[name for name in SENSORS if name != "bmc"], slow_sensor_seconds=0)


class BmcWatch:
    def __init__(self, machine, **settings):
        self.machine, self.now, self.raised, self._settings = machine, time.time(), [], {"settle_seconds": 0}
        self.configure(**settings)

    def configure(self, **settings):
        self._settings |= settings
        collected = {"settings": {"a": self._settings}, "groups": {}, "folder": None}
        configuration = configure(collected, str(self.machine.lab / "state.db"))
        self._store, self._policy = Store.open(configuration.state), configuration.policy
        self.controller = Controller(self._store, configuration, Driver("test"), lambda _event: None, lambda: self.now)
        self.controller.on_condition = self._note

    def _note(self, event):
        self.raised += [event.details["code"]] if event.details["status"] == "raised" else []

    def survey(self, times=1):
        for _time in range(times):
            self.now += 300
            starts = self.controller.survey_starts(["a"])
            found = take_survey(host_of(self.machine), starts["a"]["cursor"], LogOptions(), (), 0, None, _ONLY_THE_BMC)
            self.result = {**json.loads(json.dumps(found)), "received_at": self.now}
            self.controller.observe(starts, self.now, {"a": self.result})
        return self.codes()

    def ask(self, times=1):
        """Reads it over the network, each time that is due."""
        for _time in range(times):
            self.now += 300
            for order in self.controller.bmc_orders(["a"]).values():
                given = {"bmc_system": None, "power_verify": True, "ipmi_arguments": [], **order["settings"]["a"]}
                self.result = read_bmc(Host(), {**given, "protocol": order["protocol"]})
                self.controller.record_bmcs({"a": (self.now, self.result)})
        return self.codes()

    def accept_loss(self):
        decision = Decision(self.now, "ana", "because")
        decide(self._store, self._policy, decision, lambda person: person.release("a", accept_loss=True))

    def conditions(self):
        return self.controller.status()["machines"][0]["conditions"]

    def codes(self):
        return sorted(each["code"] for each in self.conditions())
