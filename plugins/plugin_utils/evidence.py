# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The folder, on the controller, that holds what is known of one repair."""

from __future__ import annotations

import re
import time
from collections.abc import Mapping
from pathlib import Path

from . import private_files

DEFAULT_TICKETS = "~/.local/state/fleethealth/tickets"


def file_stem(machine: str, at: float) -> str:
    return re.sub(r"[^\w.-]", "_", machine) + time.strftime("-%Y%m%dT%H%M%SZ", time.gmtime(at))


def folder_of(tickets: Path, machine: str, repair_started_at: float) -> Path:
    return tickets / "evidence" / file_stem(machine, repair_started_at)


def save(folder: Path, files: Mapping[str, str]) -> None:
    """Others may not read it: logs can hold secrets."""
    private_files.make_folder(folder, 0o700)
    for name, text in files.items():
        private_files.write(folder / Path(name).name, text)
