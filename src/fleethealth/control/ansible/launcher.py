"""ansible-playbook, which can be loaded before there is anything for it to do.

It reads no inventory or playbook until the file that FLEETHEALTH_GO names is there.
"""

import contextlib
import gc
import importlib
import os
import time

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
    deadline = time.monotonic() + ORPHAN_SECONDS
    while not os.path.exists(go):
        if os.getppid() != controller or time.monotonic() > deadline:
            return
        time.sleep(0.01)
    playbook.main()


if __name__ == "__main__":
    main()
