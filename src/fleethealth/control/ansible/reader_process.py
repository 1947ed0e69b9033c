"""Starts the inventory's reader. It imports little, so that Ansible can load while the controller does."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

# Begins the line with which the reader says that it has parsed the sources.
PARSED = "parsed: "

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
            _early.pop().communicate()  # it ends by itself, and so removes Ansible's temporary folder


def ask_reader(request: str, on_line: Callable[[str], None]) -> "subprocess.CompletedProcess[str]":
    """Its `stdout` is the last line, which has no line end. `on_line` gets each earlier one as it comes."""
    with _early.pop() if _early else _start() as reader, ThreadPoolExecutor(1) as pool:
        assert reader.stdin and reader.stdout and reader.stderr
        try:
            warnings, last = pool.submit(reader.stderr.read), ""
            with contextlib.suppress(BrokenPipeError), reader.stdin:
                reader.stdin.write(request)
            for line in reader.stdout:
                if line.endswith("\n"):
                    on_line(line)
                else:
                    last = line
            return subprocess.CompletedProcess(reader.args, reader.wait(), last, warnings.result())
        except BaseException:
            reader.kill()
            raise
