"""The real core, store and host actions, under random faults, partitions, wrong clocks, people and crashes.

Only the machines and time are simulated. Every promise is checked against the machines' own record, not the store's.

    python -m support.mayhem FIRST_SEED COUNT    (from tests/)
"""

import contextlib
import random
import sys
from collections import defaultdict
from dataclasses import asdict, dataclass
from unittest import mock

from ansible_collections.fleethealth.gpu.plugins.module_utils.burn_in import gpu_check
from ansible_collections.fleethealth.gpu.plugins.module_utils.common.log_order import mark_at
from ansible_collections.fleethealth.gpu.plugins.module_utils.rungs import (
    flashing,
    installers,
    power,
    rebooting,
    reimaging,
    resetting,
)
from ansible_collections.fleethealth.gpu.plugins.module_utils.schedulers import plain_host
from ansible_collections.fleethealth.gpu.plugins.module_utils.session import ledger
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.host import Completed
from ansible_collections.fleethealth.gpu.plugins.module_utils.system.processes import Holder
from fleethealth.control.answers import outcome_from
from fleethealth.control.configuration import Configuration
from fleethealth.control.controller import Controller
from fleethealth.control.decisions import decide
from fleethealth.core.engine import Driver
from fleethealth.core.model import HARDWARE_KINDS, Decision, Kind, Signal, Step, Survey, SurveyStatus
from fleethealth.core.settings.policy import Policy
from fleethealth.errors import InputError
from fleethealth.store import schema
from fleethealth.store.backends import Sqlite
from fleethealth.store.database import Store

NAMES = "abcd"
LEASE = 12
TURNS = 36
DAY = 86400
# A drain's first ask is placed between two surveys by the controller's clock, whose small steps can misplace it.
DRAIN_SECONDS = 3600 - 300
POLICIES = [
    Policy.from_variables(
        {
            name: {
                "mode": "repair",
                "budget": budget,
                "links": "switch",
                "allow_reimage": True,
                "reimage_command": "flash",
                "drain_force": True,
                **(
                    {"power": "command", "power_off_command": f"off {name}", "power_on_command": "on"}
                    if budget == 2
                    else {}
                ),
            }
            for name in NAMES
        }
    )
    for budget in (1, 2)
]


class BrokenPromiseError(Exception):
    pass


class CrashError(Exception):
    pass


class KilledError(Exception):
    pass


def promise(kept, what):
    if not kept:
        raise BrokenPromiseError(what)


@dataclass
class Fault:
    kind: Kind
    job: str | None
    boot: int
    # Those of its line. One that only the probe finds has neither.
    sequence: int | None
    stamp: float | None
    at: float
    # A rung has run since, or a person has dismissed it.
    is_answered: bool = False
    # A rung has cleared the counter that showed it.
    is_gone: bool = False


class Machine:
    """Stands where host code expects a Host, and keeps its own account of what is done to it."""

    def __init__(self, world, name):
        self.world, self.name, self.files, self.boots = world, name, {}, 0
        self.is_off = self.cut_off = self.busy = self.stubborn = self.is_out = self.is_retired = False
        self.repairs_needed, self.faults = 0, []
        # The newest step claimed when a person took the machine, which they were told may still finish.
        self.held_since_epoch = self.retired_at_epoch = None
        self.epoch = self.newest_epoch = 0
        self.since_return, self.booted_at, self.asked_at = [], 0, None
        # The number and stamp of the last line in its log.
        self.sequence, self.stamp = 0, 0
        # A release dismisses what the next survey or burn-in finds, if a clock makes that look older than the release.
        self.is_released = False

    def uptime(self):
        return self.world.now - self.booted_at

    def boot(self):
        self.boots, self.booted_at, self.sequence, self.stamp = self.boots + 1, self.world.now, 0, 0

    def log(self, wrong_by=0):
        self.sequence, self.stamp = self.sequence + 1, max(self.uptime() + wrong_by, 0)

    def fault(self, kind, job=None, is_logged=True, wrong_by=0):
        if is_logged:
            self.log(wrong_by)
        line = (self.sequence, self.stamp) if is_logged else (None, None)
        self.faults.append(Fault(kind, job, self.boots, *line, self.world.now, self.is_released))

    def end_of_log(self):
        last_line = {"sequence": self.sequence, "microseconds": self.stamp * 1e6}
        return {"boot_id": self.boot_id(), **last_line, "uptime": self.uptime()}

    def signals(self, name, start, skew):
        """As a survey reports them: from the journal, without numbers, where they are of an earlier boot."""
        for number, fault in list(enumerate(self.faults))[start:]:
            later = tuple(f"{self.name}{boot}" for boot in range(fault.boot + 1, self.boots + 1))
            if fault.sequence is not None:
                place = {"boot_id": f"{self.name}{fault.boot}", "log_time": fault.stamp, "later_boots": later}
                place["sequence"] = None if later else fault.sequence
                yield Signal(name, fault.at + skew, fault.kind, str(number), job=fault.job, **place)
            elif not fault.is_gone:
                place = {"boot_id": self.boot_id(), "uptime": self.uptime()}
                yield Signal(name, self.world.now + skew, fault.kind, "probe", **place)

    def exists(self, path):
        return path in self.files

    def read(self, path):
        return self.files[path]

    def write(self, path, text, _if_absent=False):
        self.files[path] = text

    append = write

    def read_optional(self, path):
        return self.files.get(path)

    def list(self, _path):
        return []

    def remove(self, path):
        if self.files.pop(path, None) and path == ledger.CORDON_FILE:
            promise(
                self.since_return[-1:] in ([], ["passed"]), f"{self.name} returned untested after {self.since_return}"
            )
            self.is_out, self.since_return, self.asked_at = False, [], None

    def lock(self, *_arguments, **_options):
        return contextlib.nullcontext(True)

    def boot_id(self):
        return f"{self.name}{self.boots}"

    def which(self, command):
        return None if command in ("logger", "journalctl", "sync") else command

    def run(self, argv, _seconds):
        action = {"--gpu-reset": "gpu_reset", "reboot": "reboot", "flash": "reimage", "ask": "drain"}.get(argv[-1])
        if action:
            self._drain() if action == "drain" else self._rung(action)
        return Completed(0, "successfully reset", "")

    def turn(self, state):
        """Its power switch. Whoever works it can be killed while it is off."""
        if state == "off":
            self._rung("power_cycle")
        elif self.is_off and self.world.is_wild and self.world.random.random() < 0.3:
            raise KilledError
        self.is_off = state == "off"

    def check(self):
        promise(not self.is_off, f"{self.name} was to be switched off while it was off")

    def ensure_on(self):
        self.is_off = False

    def _drain(self):
        self.busy &= self.stubborn
        self.asked_at = (self.asked_at or self.world.now) if self.busy else self.asked_at
        if self.retired_at_epoch is None or self.epoch > self.retired_at_epoch:
            self.is_out = True
        out = [machine.name for machine in self.world.machines.values() if machine.is_out]
        promise(len(out) <= self.world.policy.slots, f"{out} are drained at once")

    def kill(self, _pid, _name):
        waited = self.world.now - (self.asked_at or self.world.now)
        promise(waited >= DRAIN_SECONDS, f"a job on {self.name} was ended {waited:.0f} s into its drain")
        self.busy = False
        self.world.done.append("kill")

    def _rung(self, action):
        # A person ended the last repair, so this is another's first rung.
        if self.is_retired and self.epoch > self.retired_at_epoch:
            self.since_return, self.is_retired = [], False
        promise(not self.busy, f"{action} ran on {self.name} under a job")
        promise(self.held_since_epoch is None or self.epoch <= self.held_since_epoch, f"{self.name} was held")
        promise(action not in self.since_return, f"{action} ran twice on {self.name}")
        promise(
            action != "reimage" or "failed" in self.since_return, f"{self.name} was reimaged with no failed burn-in"
        )
        promise(self.since_return[-1:] in ([], ["passed"], ["failed"]), f"{self.name} had no burn-in between two rungs")
        self.since_return.append(action)
        self.world.done.append(action)
        self.repairs_needed = max(self.repairs_needed - 1, 0)
        for fault in self.faults:
            fault.is_answered = fault.is_gone = True
        if action != "gpu_reset":
            self.boot()
        if action == "reimage":
            self.newest_epoch = 0  # erased with the rest
            self.files = {path: text for path, text in self.files.items() if path.startswith("outside/")}

    def burn_in(self, session):
        session.require_empty()
        if self.world.is_wild and self.world.random.random() < 0.1:
            return ledger.Result("inconclusive", "no libcuda")
        start, self.is_released = gpu_check._start(self, session.step.treated), False
        lines = (fault for fault in self.faults if fault.kind is Kind.OFF_BUS and fault.boot == self.boots)
        faulted = any(fault.sequence > start["sequence"] for fault in lines)
        self.since_return.append("failed" if self.repairs_needed or faulted else "passed")
        return ledger.Result(
            "done" if self.since_return[-1] == "passed" else "failed", "tested", details=mark_at(start)
        )

    def perform(self, step, valid):
        """What the step's role does."""
        order = ledger.Step("store", step.epoch, step.token, "why", None, step.treated and asdict(step.treated), valid)
        order.adopted, order.finish_only, order.unanswered = step.adopted, step.finish_only, step.unanswered
        order.judged_boot_id, order.force = step.judged_boot_id, step.force

        def call(action, on_the_machine=True):
            def admitted(session):
                self.epoch = step.epoch
                if on_the_machine:
                    promise(step.epoch >= self.newest_epoch, f"{self.name} obeyed an older step after a newer one")
                    self.newest_epoch = step.epoch
                return action(session)

            if on_the_machine and (self.cut_off or self.is_off):
                raise ConnectionError
            session = ledger.Session(self, order, False)
            session.jobs = lambda: [Holder(1, "job")] if self.busy else []
            return session.perform(admitted, on_the_machine)

        def reimage():
            installer = installers.CommandInstaller(self, defaultdict(list, reimage_command=["flash"]))

            def flash(phase, *given):
                record = flashing.Flash(self, order, "outside", self.name, installer, 0)
                return call(lambda _session: getattr(record, phase)(*given), False)

            result = flash("look")
            if result.details.get("stage") == "new":
                result = call(reimaging.prepare)
                result = flash("arm", result.details["carried"]) if result.outcome == "done" else result
            result = flash("run") if result.details.get("stage") == "armed" else result
            if result.outcome != "done":
                return result
            order.valid = None
            return call(lambda session: reimaging.confirm(session, result.details["carried"]))

        def power_cycle():
            def switch(boot_id, may_cut):
                outlet = power.Outlet(self, order, "outside", self.name, self)
                return call(lambda _session: outlet.cycle(0, boot_id, may_cut), False)

            result = switch(None, False)
            if result.details.get("begun") is False:
                try:
                    result = call(rebooting.prepare_power_cycle)
                except ConnectionError:
                    if not step.unanswered or step.finish_only:
                        return ledger.Result("pending", "it cannot be asked")
                    self.busy = False  # it was drained, and work cannot reach a machine that is cut off
                    result = ledger.Result("done", "", details={"ready": True, "boot_id": step.boot_id})
                result = switch(result.details["boot_id"], True) if result.details.get("ready") else result
            if not result.details.get("begun"):
                return result
            order.valid = None
            return call(lambda session: rebooting.confirm_power_cycle(session, result.details["boot_before"]))

        if step.action in ("reimage", "power_cycle"):
            return reimage() if step.action == "reimage" else power_cycle()
        action = {
            "cordon": lambda session: plain_host.PlainHost(session).cordon(),
            "drain": lambda session: plain_host.PlainHost(session, plain_host.Options(0, 0), ["ask"]).drain(),
            "gpu_reset": lambda session: resetting.gpu_reset(session, False, 1),
            "reboot": rebooting.reboot,
            "burn_in": self.burn_in,
            "uncordon": lambda session: plain_host.PlainHost(session, command=[]).uncordon(),
        }[step.action]
        result = call(action)
        return call(action) if result.details.get("under_way") else result


class CrashingStore(Store):
    world = None

    @contextlib.contextmanager
    def transaction(self, write=True):
        with super().transaction(write) as records:
            yield records
            self.world.maybe_crash(write)
        self.world.maybe_crash(write)


@dataclass
class Flight:
    """A step on its way: claimed, then sent with the lease that was left, then answered."""

    step: Step
    process: "Process"
    valid: list | None = None
    answer: dict | None = None
    stalled_until: float = 0


class Process:
    def __init__(self, world, number):
        self.name, self.skew, self.lease_until, self.frozen_until = f"controller {number}", 0, 0, 0
        self.is_dead = False
        configuration = Configuration(world.policy, world.store.backend, None)
        self.controller = Controller(
            world.store,
            configuration,
            Driver(self.name, LEASE),
            lambda _event: None,
            lambda: world.now + self.skew,
            world.seen_dead.__contains__,
        )


class World:
    def __init__(self, store, seed):
        self.store, self.random, self.now, self.is_wild = store, random.Random(seed), 1e6, True
        self.policy = self.random.choice(POLICIES)
        self.machines = {name: Machine(self, name) for name in NAMES}
        self.seen_dead, self.flights, self.done, self.claimed = set(), [], [], dict.fromkeys(NAMES, 0)
        self.processes = [Process(self, number) for number in range(2)]
        self.started = 2
        store.world = self

    def maybe_crash(self, write=True):
        if write and self.is_wild and self.random.random() < 0.03:
            raise CrashError

    def restart(self, process):
        process.is_dead = True
        if self.random.random() < 0.5:  # otherwise it ran on another computer
            self.seen_dead.add(process.name)
        self.started += 1
        self.processes[self.processes.index(process)] = Process(self, self.started)

    def survey(self, process, names=NAMES):
        starts, surveys = process.controller.survey_starts(names), []
        now = self.now + process.skew
        for name, start in starts.items():
            machine, since = self.machines[name], start["cursor"]
            if machine.cut_off or machine.is_off:
                surveys.append(Survey(name, now, SurveyStatus(now, "timed out", False)))
                continue
            signals = list(machine.signals(name, since["sequence"] if since else 0, process.skew))
            look = SurveyStatus(now, **mark_at(machine.end_of_log()))
            surveys.append(Survey(name, now, look, signals, [], since, {"sequence": len(machine.faults)}))
        process.controller.take_surveys(surveys)
        for survey in surveys:
            self.machines[survey.machine].is_released &= survey.look.error is not None

    def advance(self, process):
        try:
            steps = process.controller.advance()
        except CrashError:
            self._note_epochs()
            raise
        process.lease_until = self.now + LEASE
        self.claimed.update({step.machine: step.epoch for step in steps})
        self.flights += [Flight(step, process) for step in steps]
        return steps

    def _note_epochs(self):
        with Store.transaction(self.store, write=False) as records:
            self.claimed.update({name: machine.epoch for name, machine in records.load_fleet().machines.items()})

    def move(self, flight):
        """Take a step one stage on."""
        step, process, machine = flight.step, flight.process, self.machines[flight.step.machine]
        if flight.answer:
            self.flights.remove(flight)
            if not process.is_dead:
                process.controller.record(step, outcome_from(flight.answer))
        elif flight.valid:
            try:
                result = machine.perform(step, flight.valid)
            except ConnectionError:
                flight.answer = {"unreachable": True}
                return
            except KilledError:
                self.flights.remove(flight)
                if not process.is_dead:
                    self.restart(process)
                return
            flight.answer = {"outcome": result.outcome, "msg": result.reason, **result.details}
            if self.is_wild and self.random.random() < 0.05:
                flight.answer = {"unreachable": True}  # it ran, and its answer was lost
        elif process.is_dead or self.now > process.lease_until or step not in process.controller.may_begin:
            flight.answer = {
                "outcome": "pending",
                "msg": "its controller no longer holds the step",
                "unfinished": step.adopted,
            }
        else:
            flight.valid = [self.now, process.lease_until]

    def person(self, command, machine):
        names = [] if command in ("pause", "resume") else [machine.name]
        is_wild, self.is_wild = self.is_wild, False
        try:
            answer, journal = decide(
                self.store, self.policy, Decision(self.now, "someone"), lambda who: getattr(who, command)(*names)
            )
        except InputError:
            return
        finally:
            self.is_wild = is_wild
        epoch = self.claimed[machine.name]
        if command == "hold" and machine.held_since_epoch is None:
            machine.held_since_epoch = epoch
        if command in ("release", "retire"):
            machine.held_since_epoch = None
        if command == "retire":
            machine.is_out, machine.is_retired, machine.retired_at_epoch = False, True, epoch
        if any(event.details.get("dismissed") for event in journal):
            machine.is_released = "burn-in" in answer
            for fault in machine.faults:
                fault.is_answered = True

    def disturb(self, process):
        machine, roll = self.machines[self.random.choice(NAMES)], self.random.random()
        if roll < 0.18:
            machine.fault(Kind.OFF_BUS, wrong_by=self.random.choice([0, 0, 0, DAY]))
            machine.repairs_needed = self.random.choice([0, 1, 2, 3, 3, 4])
        elif roll < 0.26:
            machine.fault(Kind.MEMORY_ECC, is_logged=False)
        elif roll < 0.3:
            machine.log(wrong_by=DAY)
        elif roll < 0.33:
            if not machine.exists(ledger.CORDON_FILE):
                machine.boot()
        elif roll < 0.4:
            machine.fault(self.random.choice([Kind.APP_FAULT, Kind.LINK_FLAP]), self.random.choice("xyz"))
        elif roll < 0.52:
            machine.busy, machine.stubborn = True, self.random.random() < 0.3
        elif roll < 0.62:
            is_cut = self.random.random() < 0.4
            for victim in self.machines.values() if self.random.random() < 0.4 else [machine]:
                victim.cut_off = is_cut
        elif roll < 0.7:
            process.skew += self.random.choice([-90000, -100, 100, 3600, 90000])
        elif roll < 0.78:
            process.frozen_until = self.now + self.random.choice([20, 60])
        elif roll < 0.84:
            self.now += self.random.choice([40, 400, 4000])
        else:
            self.person(
                self.random.choice(["hold", "release", "release", "repair", "retire", "pause", "resume", "resume"]),
                machine,
            )

    def turn(self):
        self.now += self.random.uniform(0.1, 4)
        process, roll = self.random.choice(self.processes), self.random.random()
        try:
            if roll < 0.35:
                self.disturb(process)
            elif process.frozen_until > self.now:
                pass
            elif roll < 0.45:
                self.survey(process, self.random.choice([NAMES, NAMES, "ab", "cd"]))
            else:
                self.advance(process)
            for flight in list(self.flights):
                process = flight.process
                # Ansible goes on while its controller is frozen or dead; only the recording waits.
                while flight in self.flights and flight.stalled_until < self.now:
                    if flight.answer and process.frozen_until > self.now:
                        break
                    self.move(flight)
                    if self.random.random() < 0.08:
                        flight.stalled_until = self.now + self.random.choice([8, 15, 60])
                        process.frozen_until = (
                            flight.stalled_until if self.random.random() < 0.7 else process.frozen_until
                        )
                    if not process.is_dead:
                        self.maybe_crash(self.random.random() < 0.3)
        except CrashError:
            self.restart(process)

    def settle(self):
        """The faults stop, and one controller runs from time to time."""
        self.is_wild = False
        for machine in self.machines.values():
            machine.cut_off = machine.stubborn = False
        self.person("resume", machine)
        # Steps that were stalled stay so, and wake in the middle of the passes.
        self.restart(self.processes[0])
        stalled, self.flights = self.flights, []
        process = self.processes[0]
        for number in range(12):
            self.now += 4000
            self.survey(process)
            steps = 0
            while self.advance(process) or self.flights:
                steps += 1
                promise(steps < 100, "a pass never ends")
                if stalled and self.random.random() < 0.4:
                    self.flights.append(stalled.pop())
                while self.flights:
                    self.now += 0.1
                    self.move(self.flights[0])
            if number and not steps:
                return process.controller.status()
        raise BrokenPromiseError("it never settles")

    def judge(self, status):
        rows = {row["name"]: row for row in status["machines"]}
        holders = [row for row in rows.values() if row["state"] not in ("healthy", "cordoned", "retired")]
        for name, row in rows.items():
            machine = self.machines[name]
            promise(not machine.is_off, f"{name} was left off: {row}")
            if row["held"] or row["state"] == "retired":
                continue
            if row["state"] == "healthy" and "still in service" not in row["reason"]:
                promise(not machine.exists(ledger.CORDON_FILE), f"{name} is healthy and still cordoned")
                missed = [fault for fault in machine.faults if fault.kind in HARDWARE_KINDS and not fault.is_answered]
                promise(not missed, f"a fault of {name} went unanswered: {missed}")
                continue
            promise(row["needs_person"], f"{name} waits, and nobody was paged: {row}")
            has_no_room = len(holders) >= self.policy.slots or "cap" in row["reason"]
            promise(row["state"] == "quarantined" or has_no_room, f"{name} is stuck: {row}")


def play(seeds):
    """Returns every rung that ran. A broken promise names its seed."""
    store, done, world = CrashingStore.open(Sqlite(None)), [], None
    with (
        mock.patch.object(ledger, "lease_clock", lambda: world.now),
        mock.patch.object(plain_host, "excerpt", lambda _host: []),
        mock.patch.object(reimaging, "excerpt", lambda _host, _count: []),
        mock.patch.object(ledger, "end_of_log", Machine.end_of_log),
        mock.patch.object(gpu_check, "end_of_log", Machine.end_of_log),
    ):
        for seed in seeds:
            with store._connection(write=True) as connection:
                for table in (schema.machines, schema.signals, schema.batches, schema.events):
                    connection.execute(table.delete())
                connection.execute(schema.documents.delete().where(schema.documents.c.name == "fleet"))
            world = World(store, seed)
            try:
                world.disturb(world.processes[0])
                for machine in world.random.sample(list(world.machines.values()), 2):
                    machine.fault(Kind.OFF_BUS)
                    machine.repairs_needed, machine.busy = world.random.randrange(5), True
                    machine.stubborn = world.random.random() < 0.15
                with contextlib.suppress(CrashError):
                    world.survey(world.processes[0])
                for _turn in range(TURNS):
                    world.turn()
                world.judge(world.settle())
            except Exception as error:
                error.add_note(f"seed {seed}")
                raise
            done += world.done
    return done


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    for start in range(first, first + count, 1000):
        end = min(start + 1000, first + count)
        print(f"seeds {start} to {end - 1}: every promise kept, over {len(play(range(start, end)))} rungs", flush=True)
