"""How soon another `watch --slice auto` watches the hosts of one that has ended, with default settings.

Lines are logged on those hosts throughout, and each must be judged once. Name sqlite or postgresql to run only that.
"""

import contextlib
import signal
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fleethealth.core.settings import FleetSettings
from support.commands import wait_until
from support.lines import xid
from support.servers.openssh import OpenSshFleet
from support.servers.postgres import PostgresServer
from support.watching import Watch, shares

HOSTS = 16
AIM_SECONDS = 60
KILLED_ELSEWHERE, KILLED, STOPPED = "killed on another computer", "killed on the same computer", "stopped"


class Lines:
    """Faults of processes, each with a name of its own."""

    def __init__(self, fleet: OpenSshFleet) -> None:
        self._fleet = fleet
        self.logged: list[tuple[str, str]] = []

    def log(self, hosts: list[str]) -> list[tuple[str, str]]:
        lines = [(host, f"p{len(self.logged) + number}x") for number, host in enumerate(hosts)]
        self.logged += lines
        for host, name in lines:
            self._fleet.machine(host).log([xid(31, pid=100000 + int(name[1:-1]), name=name)])
        return lines

    @contextlib.contextmanager
    def flowing(self, hosts: list[str]) -> Iterator[None]:
        def keep_logging() -> None:
            while not done.wait(2):
                self.log(hosts)

        done, thread = threading.Event(), threading.Thread(target=keep_logging)
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def judged(self) -> Counter[tuple[str, str]]:
        signals = self._fleet.events("signal")
        return Counter((each["machine"], each["reason"].split(" in ")[1].split(",")[0]) for each in signals)

    def wait_for(self, lines: list[tuple[str, str]]) -> None:
        wait_until(lambda: time.sleep(0.2) or self.judged().keys() >= set(lines), 5 * AIM_SECONDS)


def take_over(fleet: OpenSshFleet, survivor: Watch, lines: Lines, ending: str) -> float:
    """From the end of a controller until a line that each of its hosts logged after that has been judged."""
    (kept,), seen = shares(fleet), len(survivor.lines)
    with Watch(
        fleet.inventory, "--slice", "auto", wrapper=Watch.ELSEWHERE if ending == KILLED_ELSEWHERE else ()
    ) as one:
        survivor.said("has joined", seen)
        (hosts,) = (share for name, share in shares(fleet).items() if name != kept)
        lines.wait_for(lines.log(hosts))
        lines.log(hosts)  # these are on their way when it ends
        began = time.perf_counter()
        if ending == STOPPED:
            one.process.send_signal(signal.SIGTERM)
            one.process.wait()
        else:
            one.kill()
    first = lines.log(hosts)
    with lines.flowing(hosts):
        lines.wait_for(first)
        return time.perf_counter() - began


def measure(kind: str, folder: Path, state: str, endings: list[str]) -> None:
    lease = FleetSettings().claim_seconds
    with OpenSshFleet(folder).start(HOSTS).lighten() as fleet:
        fleet.use(state)
        lines = Lines(fleet)
        with Watch(fleet.inventory, "--slice", "auto") as survivor:
            for ending in endings:
                seconds = take_over(fleet, survivor, lines, ending)
                print(
                    f"{kind}, {HOSTS} hosts, one of two controllers {ending}: watched again after {seconds:.1f} s, "
                    f"{seconds / lease:.2f} times its lease of {lease:g} s (aim: {AIM_SECONDS} s)"
                )
            lines.wait_for(lines.log(list(fleet.ports)))
        logged, judged = Counter(lines.logged), lines.judged()
    lost, doubled = (logged - judged).total(), (judged - logged).total()
    print(f"{kind}: of {logged.total()} lines, {lost} were lost and {doubled} judged twice")
    if lost or doubled:
        sys.exit(1)


if __name__ == "__main__":
    kinds = sys.argv[1:] or ["postgresql", "sqlite"]
    with tempfile.TemporaryDirectory() as scratch:
        if "postgresql" in kinds:
            server = PostgresServer()
            try:
                measure("PostgreSQL", Path(scratch, "a"), server.new_database(), [KILLED_ELSEWHERE, KILLED, STOPPED])
            finally:
                server.remove()
        if "sqlite" in kinds:
            measure("SQLite", Path(scratch, "b"), f"{scratch}/state.db", [KILLED, STOPPED])
