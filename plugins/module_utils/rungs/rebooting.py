# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The rung reboot, and the machine's own part in a power cycle. A new boot id proves either."""

from __future__ import annotations

from typing import Sequence

from ..common import defaults
from ..common.errors import HostError
from ..hardware.platforms import read_gpu_facts
from ..session.ledger import Result, Session, Wait

REBOOT_SECONDS = defaults.REBOOT_SECONDS
IS_CONTROLLER = "the controller runs on this machine"


def go_down(session: Session, arguments: Sequence[str] = ()) -> None:
    argv = ["systemctl", "reboot", *arguments] if session.host.which("systemctl") else ["reboot"]
    asked = session.host.run(argv, 60)
    # The shutdown may end the command itself with a signal, or leave it waiting.
    if asked.status is not None and asked.status > 0:
        raise HostError(asked.describe(" ".join(argv)))


def reboot(session: Session) -> Result:
    """The first call starts the reboot. Calls with the same token then wait for a new boot id."""
    host = session.host
    if session.began_earlier():
        if session.ledger.rung["boot_id"] != host.boot_id():
            return session.rung_ended("done", "rebooted, with a new boot id", by_booting=True)
        return Result("pending", "the machine has not gone down", changed=True, details={"under_way": True})
    if session.is_controller():
        return Result("skipped", IS_CONTROLLER)
    session.require_empty()
    if not (host.which("systemctl") or host.which("reboot")):
        return Result("skipped", "the machine has neither systemctl nor reboot")
    if session.check_mode:
        return Result("done", "would reboot", changed=True)
    session.begin_rung("reboot")
    try:
        go_down(session)
    except HostError:
        session.forget_rung()
        raise
    return Result("pending", "the machine is going down", changed=True, details={"under_way": True})


def prepare_power_cycle(session: Session) -> Result:
    """`ready` in the result is the machine's word that its power may be cut."""
    host = session.host
    if session.began_earlier() and session.ledger.rung["boot_id"] != host.boot_id():
        return session.rung_ended("done", "power-cycled, with a new boot id", by_booting=True)
    session.step.require_may_start()
    if session.is_controller():
        return Result("skipped", IS_CONTROLLER)
    if session.step.unanswered and session.cordon_owner() is None:
        raise Wait("the machine answers again, so its power is left on")
    session.require_empty()
    if not session.check_mode:
        session.begin_rung("power_cycle")
        for argv in (["journalctl", "--sync"], ["sync"]):
            if host.which(argv[0]):
                host.run(argv, 30)
    details = {"ready": True, "boot_id": host.boot_id(), "platform": read_gpu_facts(host)["platform"]}
    return Result("done", "ready to lose power", details=details)


def confirm_power_cycle(session: Session, boot_before: str | None) -> Result:
    if session.check_mode:
        return Result("done", "would power-cycle", changed=True)
    if boot_before == session.host.boot_id():
        reason = "the machine ran on while its power was to be off; check that the power settings are this machine's"
        return session.rung_ended("failed", reason)
    return session.rung_ended(
        "done", "power-cycled, with a new boot id" if boot_before else "power-cycled", by_booting=True
    )
