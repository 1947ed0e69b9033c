# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Installs and removes the guard."""

from __future__ import annotations

import json
import os
import sys
from typing import Any, Mapping, Sequence

from ..common.constants import GUARD
from ..common.errors import HostError
from ..kernel.log_reader import end_of_log
from ..session.ledger import Result, Session
from ..system import bundle, systemd_units
from . import guard

UNIT = "fleethealth-guard.service"
UNIT_FILE = f"/etc/systemd/system/{UNIT}"
FOLDER = "/usr/local/lib/fleethealth"
PROGRAM, SETTINGS = f"{FOLDER}/guard.py", f"{FOLDER}/guard.json"
_UNIT_TEXT = """\
[Unit]
Description=Cordon this machine at a GPU hardware fault
StartLimitIntervalSec=0

[Service]
ExecStart="{python}" -I {program} {settings}
Restart=always
RestartSec=2
NoNewPrivileges=yes
ProtectSystem=true
ProtectKernelModules=yes

[Install]
WantedBy=multi-user.target
"""


def _systemctl(session: Session, *calls: Sequence[str]) -> None:
    for words in calls:
        ended = session.host.run(["systemctl", *words], 120)
        if ended.status != 0:
            raise HostError(ended.describe(f"systemctl {' '.join(words)}"))


def install(session: Session, settings: Mapping[str, Any]) -> Result:
    host = session.host
    guard.Guard(host, settings)  # a bad pattern is refused now, and not by a service that keeps failing
    files = {
        PROGRAM: bundle.program(guard),
        SETTINGS: json.dumps(settings, indent=1, sort_keys=True),
        UNIT_FILE: _UNIT_TEXT.format(python=sys.executable, program=PROGRAM, settings=SETTINGS),
    }
    is_current = all(host.read_optional(path) == text.strip() for path, text in files.items())
    # Its settings hold the scheduler's credentials.
    is_current = is_current and not os.stat(host.path(SETTINGS)).st_mode & 0o077
    if is_current and systemd_units.show(host, UNIT, "ActiveState")["ActiveState"] == "active":
        return Result("done", "the guard is running")
    if not session.check_mode:
        if not host.exists(guard.POSITION_FILE):
            host.write(guard.POSITION_FILE, f"{host.boot_id()} {end_of_log(host)['microseconds']}")
        for path, text in files.items():
            host.write(path, text, mode=0o600 if path == SETTINGS else 0o644)
        _systemctl(session, ["daemon-reload"], ["enable", UNIT], ["restart", UNIT])
    return Result("done", "installed the guard", changed=True)


def remove(session: Session) -> Result:
    host = session.host
    present = [path for path in (UNIT_FILE, PROGRAM, SETTINGS, guard.POSITION_FILE) if host.exists(path)]
    if present and not session.check_mode:
        if UNIT_FILE in present:
            _systemctl(session, ["stop", UNIT], ["disable", UNIT])
        for path in (*present, guard.POSITION_FILE):
            host.remove(path)
        host.remove_if_empty(FOLDER)
        _systemctl(session, ["daemon-reload"])
    left = "; its cordon stays, for the controller or the playbook uncordon" if session.cordon_owner() == GUARD else ""
    return Result("done", f"{'removed the' if present else 'there is no'} guard{left}", bool(present))
