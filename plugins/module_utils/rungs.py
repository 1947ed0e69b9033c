# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""The rungs of the repair ladder, as a machine performs them."""

from __future__ import annotations

from .errors import HostError
from .host import Host
from .ledger import Result, Session
from .platforms import read_gpu_facts

RESET_SECONDS = 120
REBOOT_SECONDS = 900
REIMAGE_SECONDS = 3600
# In /etc, because an installer may keep /var.
REIMAGE_MARKER = "/etc/fleethealth-reimage"
_REFUSALS = ("Not Supported", "is the primary GPU", "in use by another")
_NOT_AVAILABLE, _NO_PERMISSION = 3, 4
_IS_CONTROLLER = "the controller runs on this machine"


def _smi_reset(session: Session, seconds: float) -> tuple[str, str]:
    host = session.host
    modes = host.run(["nvidia-smi", "--query-gpu=uuid,persistence_mode", "--format=csv,noheader"], seconds)
    # Persistence mode alone is enough for the driver to refuse a reset.
    for uuid, _comma, mode in (line.partition(", ") for line in modes.stdout.splitlines()):
        if mode == "Enabled":
            session.will_undo(["nvidia-smi", "-pm", "1", "-i", uuid])
            host.run(["nvidia-smi", "-pm", "0", "-i", uuid], seconds)
    reset = host.run(["nvidia-smi", "--gpu-reset"], seconds)
    if reset.status == 0 and "successfully reset" in reset.stdout + reset.stderr:
        return "done", "nvidia-smi reset the GPU"
    if reset.status == _NO_PERMISSION:
        raise HostError(reset.describe("nvidia-smi"))
    refused = reset.status == _NOT_AVAILABLE or any(text.lower() in reset.output.lower() for text in _REFUSALS)
    return "skipped" if refused else "failed", reset.describe("nvidia-smi --gpu-reset")


def _unload_order(host: Host, module: str) -> list[str]:
    order: list[str] = []
    for holder in host.list(f"/sys/module/{module}/holders"):
        order += [name for name in _unload_order(host, holder) if name not in order]
    return [*order, module]


def _reload_driver(session: Session, driver: str, seconds: float) -> tuple[str, str]:
    host = session.host
    if not host.exists(f"/sys/module/{driver}"):
        return "skipped", f"the module {driver} is not loaded"
    if driver == "nvgpu" and host.which("nvpmodel"):
        # The power mode's masks are refused once anything has used the GPU.
        session.will_undo(["nvpmodel", "-f", "/etc/nvpmodel.conf"])
    for module in _unload_order(host, driver):
        session.will_undo(["modprobe", module])
        unloaded = host.run(["rmmod", module], seconds)
        if unloaded.status != 0:
            return "failed" if unloaded.status is None else "skipped", unloaded.describe(f"rmmod {module}")
    return "done", f"reloaded the {driver} driver"


def gpu_reset(session: Session, driver_reload: bool, seconds: float) -> Result:
    if session.began_earlier():
        earlier = session.ledger.rung.get("result")
        return Result(**earlier) if earlier else session.rung_ended("done", "it was cut off, and is not repeated")
    session.require_empty()
    facts = read_gpu_facts(session.host)
    driver_reload = driver_reload and not session.is_controller()
    has_smi = facts["platform"] != "orin" and session.host.which("nvidia-smi") is not None
    if not (has_smi or driver_reload):
        return Result("skipped", "no nvidia-smi can reset this GPU, and reloading its driver is not allowed")
    if session.check_mode:
        return Result("done", "would reset the GPU", changed=True)
    session.begin_rung("gpu_reset")
    try:
        outcome, reason = _smi_reset(session, seconds) if has_smi else ("skipped", "")
        if outcome == "skipped" and driver_reload:
            outcome, reason = _reload_driver(session, facts["driver"], seconds)
    except HostError:
        session.ledger.rung = {}  # it could not run, so it may be tried again
        session.save()
        raise
    finally:
        not_restored = session.restore()
    if not_restored:
        outcome, reason = "failed", "; ".join([reason, *not_restored])
    return session.rung_ended(outcome, reason)


def reboot(session: Session) -> Result:
    """The first call starts the reboot. Calls with the same token then wait for a new boot id, which proves it."""
    host = session.host
    if session.began_earlier():
        if session.ledger.rung["boot_id"] != host.boot_id():
            return session.rung_ended("done", "rebooted, with a new boot id")
        return Result("pending", "the machine has not gone down", changed=True, details={"under_way": True})
    if session.is_controller():
        return Result("skipped", _IS_CONTROLLER)
    session.require_empty()
    argv = ["systemctl", "reboot"] if host.which("systemctl") else ["reboot"]
    if not host.which(argv[0]):
        return Result("skipped", "the machine has neither systemctl nor reboot")
    if session.check_mode:
        return Result("done", "would reboot", changed=True)
    session.begin_rung("reboot")
    asked = host.run(argv, 60)
    # The shutdown may end the command itself with a signal, or leave it waiting.
    if asked.status is not None and asked.status > 0:
        session.ledger.rung = {}
        session.save()
        raise HostError(asked.describe(" ".join(argv)))
    return Result("pending", "the machine is going down", changed=True, details={"under_way": True})


def prepare_reimage(session: Session, flasher: str = "") -> Result:
    """`flasher` has said that it began no flash for this step, which is worth nothing if another was asked before."""
    if session.began_earlier() and session.ledger.rung.get("flasher") != flasher:
        raise HostError(
            f"a reimage was already begun through {session.ledger.rung.get('flasher')}, and never runs twice"
        )
    if session.is_controller():
        return Result("skipped", _IS_CONTROLLER)
    session.require_empty()
    if not session.check_mode:
        session.begin_rung("reimage", flasher=flasher)
        session.host.write(REIMAGE_MARKER, session.host.boot_id())
    carried = {"cordoned": session.cordon_owner() is not None, "drained": session.ledger.drained}
    return Result("done", "would reimage" if session.check_mode else "ready to be flashed", True, {"carried": carried})


def confirm_reimage(session: Session, cordoned: bool = False, drained: bool = False) -> Result:
    """A new boot id proves only a reboot. The marker's absence proves a new root filesystem."""
    if session.check_mode:
        return Result("done", "would reimage", changed=True)
    if session.host.exists(REIMAGE_MARKER):
        if session.host.read(REIMAGE_MARKER) == session.host.boot_id():
            return Result("pending", "the machine has not gone down", details={"under_way": True})
        return session.rung_ended("failed", "the machine came back with its old root filesystem")
    if cordoned and session.cordon_owner() is None:
        session.place_cordon()
    session.ledger.drained = drained
    return session.rung_ended("done", "reimaged, with a new root filesystem")
