"""Host code on a stand-in machine."""

import json

from ansible_collections.fleethealth.gpu.plugins.module_utils.burn_in import gpu_check
from ansible_collections.fleethealth.gpu.plugins.module_utils.kernel.log_reader import LogOptions
from ansible_collections.fleethealth.gpu.plugins.module_utils.monitoring.survey import take_survey
from ansible_collections.fleethealth.gpu.plugins.module_utils.rungs import rebooting, reimaging, resetting
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers import plain_host
from ansible_collections.fleethealth.gpu.plugins.module_utils.session.ledger import Session, Step
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host


def host_of(machine):
    return Host(str(machine.root))


def install_tool(machine, name, script):
    machine.write(f"/usr/bin/{name}", f"#!/bin/sh\nPATH=/usr/bin:/bin\n{script}\n")
    machine.path(f"/usr/bin/{name}").chmod(0o755)


def write_kmsg(machine, *records, mode="a"):
    """Each record is a sequence number, a time in seconds, a message, and perhaps a priority."""
    with open(machine.path("/dev/kmsg"), mode) as file:
        for sequence, seconds, message, *priority in records:
            file.write(f"{priority[0] if priority else 4},{sequence},{round(seconds * 1e6)},-;{message}\n")


class Surveyor:
    """Surveys a machine again and again, passing the cursor on through JSON as Ansible does."""

    def __init__(self, machine, probe_seconds=0):
        self.machine, self.cursor, self._probe_seconds = machine, None, probe_seconds

    def look(self, interfaces=(), **options):
        found = take_survey(host_of(self.machine), self.cursor, LogOptions(**options), interfaces, self._probe_seconds)
        self.result = json.loads(json.dumps(found))
        self.cursor = self.result["cursor"]
        return self.result["signals"]

    def kinds(self, **options):
        return [(signal["kind"], signal.get("count", 1)) for signal in self.look(**options)]


ACTIONS = {
    "cordon": lambda session: plain_host.PlainHost(session).cordon(),
    "drain": lambda session: plain_host.PlainHost(session, plain_host.Options(0, 0), []).drain(),
    "stop jobs": lambda session: plain_host.PlainHost(session, plain_host.Options(0, 0), ["stop-jobs"]).drain(),
    "gpu_reset": lambda session: resetting.gpu_reset(session, False, 20),
    "reload": lambda session: resetting.gpu_reset(session, True, 20),
    "reboot": rebooting.reboot,
    "power_cycle": rebooting.prepare_power_cycle,
    "reimage": reimaging.prepare,
    "burn_in": lambda session: gpu_check.burn_in(session, LogOptions(), gpu_check.Options({}, 0, ["gpu-worker"])),
    "uncordon": lambda session: plain_host.PlainHost(session, command=[]).uncordon(),
}


def act(machine, action, check=False, on_the_machine=True, **step):
    session = Session(host_of(machine), Step(**{"owner": "us", "epoch": 5, **step}), check)
    return session.perform(ACTIONS.get(action, action), on_the_machine)


def burn_in(machine, worker="worker", step=None, **options):
    options = gpu_check.Options(**{"seconds": 0, "command": [worker] if worker else [], **options})
    return act(machine, lambda session: gpu_check.burn_in(session, LogOptions(), options), **(step or {}))


def done(machine):
    log = machine.lab / "actions.jsonl"
    return [json.loads(line)["action"] for line in log.read_text().splitlines()] if log.exists() else []
