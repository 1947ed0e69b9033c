"""Starts the inventory's reader. It imports little, so that Ansible can load while the controller does."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator

_early: list["subprocess.Popen[str]"] = []


def ansible_environment() -> dict[str, str]:
    environment = dict(
        os.environ, ANSIBLE_NOCOLOR="1", ANSIBLE_FORCE_COLOR="0", ANSIBLE_INVENTORY_ANY_UNPARSED_IS_FAILED="1"
    )
    # cron sets no locale, and Ansible will not start without UTF-8.
    locale = next((os.environ[name] for name in ("LC_ALL", "LC_CTYPE", "LANG") if os.environ.get(name)), "")
    if "utf" not in locale.lower():
        environment["LC_ALL"] = "C.UTF-8"
    return environment


def _start() -> "subprocess.Popen[str]":
    return subprocess.Popen(
        [sys.executable, "-P", "-Wignore", "-m", "fleethealth.control.ansible.inventory_reader"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=ansible_environment(),
        encoding="utf-8",
        errors="replace",
    )


@contextlib.contextmanager
def started_early() -> Iterator[None]:
    """The first `ask_reader` within it finds a reader waiting."""
    _early.append(_start())
    try:
        yield
    finally:
        while _early:
            with _early.pop() as unused:
                unused.kill()


def ask_reader(request: str) -> "subprocess.CompletedProcess[str]":
    with _early.pop() if _early else _start() as reader:
        try:
            said = reader.communicate(request)
        except BaseException:
            reader.kill()
            raise
    return subprocess.CompletedProcess(reader.args, reader.returncode, *said)
