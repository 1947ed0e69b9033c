"""ansible-playbook, which can be loaded before there is anything for it to do.

It reads no playbook until the file that FLEETHEALTH_GO names is there, nor an inventory unless FLEETHEALTH_READ_AHEAD
is set.
"""

import contextlib
import gc
import importlib
import os
import sys
import time
from typing import Any

from fleethealth.control.ansible.shortcuts import take_shortcuts

# Its controller can die before this process has looked at who its parent is.
ORPHAN_SECONDS = 120
# What every play loads sooner or later.
_NEEDED = (
    "ansible.executor.module_common",
    "ansible.plugins.action.normal",
    "ansible.plugins.callback.default",
    "ansible.plugins.connection.ssh",
    "ansible.plugins.filter.core",
    "ansible.plugins.strategy.linear",
    "ansible.plugins.test.core",
)


def _wait_for(go: str, controller: int) -> None:
    deadline = time.monotonic() + ORPHAN_SECONDS
    while not os.path.exists(go):
        if os.getppid() != controller or time.monotonic() > deadline:
            sys.exit()
        time.sleep(0.01)


def _wait_at_the_limit(go: str, controller: int) -> None:
    """Ansible applies --limit, whose file comes with the orders, when it has read the inventory."""
    from ansible.inventory.manager import InventoryManager

    subset = InventoryManager.subset

    def subset_when_told(inventory: Any, pattern: str | None) -> Any:
        InventoryManager.subset = subset
        _wait_for(go, controller)
        return subset(inventory, pattern)

    InventoryManager.subset = subset_when_told


def main() -> None:
    go, controller = os.environ["FLEETHEALTH_GO"], os.getppid()
    # Collecting while Ansible loads, and again in each worker that it forks, takes a fifth of its time.
    gc.disable()
    from ansible.cli import playbook

    for name in _NEEDED if not os.path.exists(go) else ():
        with contextlib.suppress(ImportError):
            importlib.import_module(name)
    take_shortcuts()
    gc.freeze()
    gc.set_threshold(50000)
    gc.enable()
    if os.environ.pop("FLEETHEALTH_READ_AHEAD", None):
        _wait_at_the_limit(go, controller)
    else:
        _wait_for(go, controller)
    playbook.main()


if __name__ == "__main__":
    main()
