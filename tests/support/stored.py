"""A controller on a real store, fed by host code with no Ansible between."""

import time

from fleethealth.control.configuration import configure
from fleethealth.control.controller import Controller
from fleethealth.core.engine import Driver
from fleethealth.store.database import Store
from support.hosts import Surveyor


class StoredFleet(Controller):
    def __init__(self, state, names="a", driver="one", **settings):
        variables = {name: {"mode": "repair", **settings} for name in names}
        configuration = configure({"settings": variables, "groups": {}, "folder": None}, state)
        self.store, self.events, self.skew = Store.open(configuration.state), [], 0
        self.store.check()
        super().__init__(
            self.store, configuration, Driver(driver, 30), self.events.append, lambda: time.time() + self.skew
        )

    def survey(self, machine, name="a"):
        starts, surveyor = self.survey_starts(name), Surveyor(machine)
        surveyor.cursor = starts[name]["cursor"]
        surveyor.look(treated=starts[name]["treated"])
        self.observe(starts, time.time(), {name: {**surveyor.result, "received_at": time.time()}})
