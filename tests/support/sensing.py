"""Fleets whose sensors are read: stand-in machines with the real host code, and the core with made-up samples."""

from fleethealth.core.model import Sample
from fleethealth.core.views.alerts import reconcile
from fleethealth.lab.faults import FAULTS
from fleethealth.lab.machine import Machine
from support.direct import DirectFleet
from support.fleet import Harness

# What some of the lab's faults need before they show.
SETTINGS = {
    "settle_seconds": 0,
    "slow_sensor_seconds": 0,
    "port_down_seconds": 0,
    "required_services": ["kubelet"],
    "checks": {"site": "site-check"},
}
# The lab's faults that are not named for their condition.
_CODES = {
    "nic_pcie_narrow": "pcie_narrow",
    "raid_card_errors": "pcie_corrected_errors",
    "infiniband_down": "port_unstable",
    "cpu_configuration_error": "board_fault",
    "riser_fault": "board_fault",
    "bmc_machine_check": "bmc_event",
    "bus_correctable_error": "bus_error_corrected",
}
# After a first survey these are T1.
AT_FIRST_CONTACT = ("gpus_missing", "gpu_ecc_uncorrected")


def code_of(fault):
    return _CODES.get(fault, fault)


def boards_of(fault):
    return FAULTS[fault].boards or ("server", "thor")


class SensedFleet(DirectFleet):
    def __init__(self, folder, boards="server", gpus=1, **settings):
        """The machines are a, b, c and so on."""
        names = zip("abcdefgh", boards.split(), strict=False)
        hosts = {name: Machine.create(folder, name, board, gpus) for name, board in names}
        super().__init__(folder / "state.db", hosts, **{**SETTINGS, "mode": "observe", **settings})
        self.a = hosts["a"]

    def look(self, times=1):
        for _time in range(times):
            for machine in self.hosts.values():
                if machine.counting_flag.exists():
                    machine.show_faults()
            self.survey()
            self.controller.advance() if self.settings["mode"] == "observe" else self.repair()
        return self.codes()

    def codes(self, name="a"):
        return sorted({each["code"] for each in self.shown(name)["conditions"]})

    def change(self, **settings):
        self.settings.update(settings)
        self.use(self.hosts)

    def said(self):
        """What a receiver of pages and warnings has been told."""
        return [(each["status"], each["key"]) for each in self.messages if each["status"] != "notice"]


class Readings(Harness):
    def __init__(self, *arguments, **settings):
        super().__init__(*arguments, **settings)
        self.messages = []

    def read(self, sensor, values, times=1, machines="a", part="p", boot="1", uptime=None, error=None):
        """`values` of None is a sample without the part."""
        for _time in range(times):
            self.now += 30
            parts = {} if values is None else {part: values}
            sample = Sample(self.now, parts, boot, self.now if uptime is None else uptime, error)
            self.engine.judge_samples({name: {sensor: sample} for name in machines.split()}, self.now)
            self.post()
        return self.codes()

    def post(self):
        told = reconcile(self.fleet, self.engine.journal, self.engine.policy, self.now)
        self.messages += [each for each in told if each.status != "notice"]
        self.engine.journal.clear()

    def codes(self, name="a"):
        return [each["code"] for each in self.shown(name)["conditions"]]

    def said(self):
        return [(each.status, each.alert.key) for each in self.messages]
