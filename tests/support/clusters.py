"""What the tests of the real schedulers share."""

import sys
from pathlib import Path

from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers.base import Options
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers.registry import cluster_for
from ansible_collections.fleethealth.gpu.plugins.module_utils.session.ledger import Session, Step
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Host
from support.lines import xid

NODES = ["node-1", "node-2", "node-3", "node-4"]
RESET = ["gpu_reset", "burn_in"]
# A fault whose process is not there to be asked.
ORPHAN_FAULT = xid(31, pid=3999999)


def trainer(lab, name):
    """The command, less the node."""
    return [sys.executable, "-I", "-S", str(Path(__file__).with_name("trainer.py")), str(lab.folder), name]


def story(lab, name):
    log = lab.folder / f"{name}.log"
    return log.read_text().splitlines() if log.exists() else []


def caller(scheduler, folder):
    """Calls the scheduler's adapter in this process, as its module would."""

    def call(action, *arguments, node="node-1", step=None, check=False, **options):
        order = Step(**{"owner": "us", "epoch": 1, "reason": "Xid 79", **(step or {})})
        given = Options(**{"wait_seconds": 0, "checkpoint_seconds": 1, "node": node, "folder": str(folder), **options})
        session = Session(Host(), order, check)
        return session.perform(lambda held: getattr(cluster_for(scheduler, held, given), action)(*arguments), False)

    return call
