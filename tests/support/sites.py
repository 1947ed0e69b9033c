"""A fleet of one machine on a real store, with its receivers."""

import time

from fleethealth.control.configuration import configure
from fleethealth.control.controller import Controller
from fleethealth.core.engine import Driver
from fleethealth.core.model import Kind, Outcome, Result, Signal, Survey, SurveyStatus


class Site:
    """A controller on a real store, which each call makes anew, as cron would."""

    def __init__(self, state, folder, **settings):
        given = {"mode": "repair", "state": state, "ticket_dir": str(folder / "tickets"), **settings}
        self.configuration = configure({"settings": {"a": given}, "groups": {}, "folder": str(folder)})
        self.state, self.tickets = state, folder / "tickets"

    def controller(self, name="one"):
        return Controller.open(self.configuration, Driver(name), lambda _event: None)

    def fault(self, summary="GPU off the bus"):
        now = time.time()
        self.controller().take_surveys(
            [Survey("a", now, SurveyStatus(now), [Signal("a", now, Kind.OFF_BUS, "1", summary=summary)])]
        )

    def repair(self, burn_in="done"):
        while steps := self.controller().advance():
            self.controller().record(steps[0], Outcome(Result(burn_in if steps[0].action == "burn_in" else "done")))

    def deliver(self):
        self.controller().courier().finish()
