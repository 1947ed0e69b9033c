"""Brings a stand-in machine's files, and what its small tools print, in line with its faults."""

import os
import shutil
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from fleethealth.lab.faults import FAULTS, faults_of


def advance_counters(hardware: dict[str, Any]) -> bool:
    """Returns whether any goes on rising."""
    now, counts = time.monotonic(), hardware.setdefault("counts", {})
    rates = {name: rate for name in faults_of(hardware["broken"]) if name in FAULTS and (rate := FAULTS[name].rate)}
    for name, rate in rates.items():
        counts[name] = counts.get(name, 0) + rate * max(now - hardware.get("counted_at", now), 0)
    hardware["counted_at"] = now
    return bool(rates)


def put(path: Path, text: str) -> None:
    """Whole, since a sensor may be reading it."""
    if path.is_fifo():
        with suppress(OSError):  # whoever waits there is let go
            os.close(os.open(path, os.O_WRONLY | os.O_NONBLOCK))
    elif path.exists() and path.read_text() == text:
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.replace(path)


def make_hang(path: Path) -> None:
    if not path.is_fifo():
        path.unlink(missing_ok=True)
        os.mkfifo(path)


def show_device(folder: Path, files: Mapping[str, str], is_there: bool) -> None:
    if not is_there:
        shutil.rmtree(folder, ignore_errors=True)
        return
    for name, text in files.items():
        put(folder / name, f"{text}\n")
