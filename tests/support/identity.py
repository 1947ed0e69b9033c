"""What the tests of a machine's identity share."""

from support.direct import fail_burn_ins, quick
from support.lines import OFF_BUS

WHOLE = ["cordon", "drain", "gpu_reset", "burn_in", "uncordon"]
OUR_FILES = "/var/lib/fleethealth"


def quarantine(fleet, name):
    fail_burn_ins(fleet.hosts[name])
    fleet.hosts[name].log([OFF_BUS])
    fleet.run()
    fail_burn_ins(fleet.hosts[name], False)
    assert fleet.shown(name)["state"] == "quarantined"


def reimage(machine):
    machine.install()
    machine.write("/etc/machine-id", "0123456789abcdef0123456789abcdef\n")
    quick(machine).boot()
