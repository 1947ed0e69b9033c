"""The programs that a stand-in machine has in place of those that reach hardware.

Usage: python -m fleethealth.lab.tools LAB MACHINE TOOL [ARGUMENT...]
"""

import json
import shutil
import sys
import time
import uuid
from collections.abc import Callable
from pathlib import Path

from fleethealth.lab.machine import Machine


def _refuse(text: str, status: int = 1) -> int:
    print(text, file=sys.stderr)
    return status


def nvidia_smi(machine: Machine, arguments: list[str]) -> int:
    board, first = machine.board, "".join(arguments[:1])
    if not machine.path(f"/sys/module/{next(iter(board.modules))}").exists():
        return _refuse("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", 9)
    bus = f"0000{board.pci_address}".upper() if board.pci_address else "[N/A]"
    with machine.hardware() as hardware:
        if first == "-pm":
            hardware["persistence"] = arguments[1] == "1"
            return 0
    if first.startswith("--query-gpu="):
        values = {
            "name": board.gpu_name,
            "uuid": f"GPU-{uuid.uuid5(uuid.NAMESPACE_DNS, machine.name)}",
            "pci.bus_id": bus,
            "persistence_mode": "Enabled" if hardware["persistence"] else "Disabled",
            "ecc.errors.uncorrected.volatile.total": "0" if board.smi_resets else "[N/A]",
            "gpu_recovery_action": "None",
        }
        print(", ".join(values.get(field, "[N/A]") for field in first.partition("=")[2].split(",")))
        return 0
    if first not in ("-r", "--gpu-reset"):
        print(f"GPU 0: {board.gpu_name}")
        return 0
    if not board.smi_resets:
        return _refuse(f"The following GPUs could not be reset:\n  GPU {bus}: Not Supported", 3)
    if hardware["persistence"] or machine.jobs():
        return _refuse(f"The following GPUs could not be reset:\n  GPU {bus}: In use by another client", 255)
    machine.record("gpu_reset")
    machine.log([f"NVRM: Xid (PCI:{str(board.pci_address)[:-2]}): 45, Ch 00000000"])
    print(f"GPU {bus} was successfully reset.\nAll done.")
    return 0


def rmmod(machine: Machine, arguments: list[str]) -> int:
    module = arguments[-1]
    holders = machine.path(f"/sys/module/{module}/holders")
    if not holders.exists():
        return _refuse(f"rmmod: ERROR: Module {module} is not currently loaded")
    if machine.jobs() or any(holders.iterdir()):
        return _refuse(f"rmmod: ERROR: Module {module} is in use")
    machine.unload(module)
    return 0


def modprobe(machine: Machine, arguments: list[str]) -> int:
    module = arguments[-1]
    if module not in machine.board.modules:
        return _refuse(f"modprobe: FATAL: Module {module} not found")
    if module == next(iter(machine.board.modules)) and not machine.path(f"/sys/module/{module}").exists():
        machine.record("gpu_reset")
    machine.load(module)
    return 0


def systemctl(machine: Machine, arguments: list[str]) -> int:
    if arguments != ["reboot"]:
        return _refuse("this stand-in knows only `systemctl reboot`")
    machine.record("reboot")
    machine.reboot_flag.write_text("")
    return 0


def kill(machine: Machine, arguments: list[str]) -> int:
    for process in machine.jobs():
        if process.name in arguments:
            shutil.rmtree(process)
    return 0


def stop_jobs(machine: Machine, _arguments: list[str]) -> int:
    machine.stop_jobs()
    return 0


def gpu_worker(machine: Machine, _arguments: list[str]) -> int:
    request = json.load(sys.stdin)
    machine.record("burn_in")
    print(json.dumps({"started": True}), flush=True)
    time.sleep(request["seconds"])
    with machine.hardware() as hardware:
        is_broken = hardware["repairs_needed"] > 0
    if is_broken:
        print(
            json.dumps({"result": "fail", "reason": f"GPU 0 ({machine.board.gpu_name}, emulated) gave a wrong answer"})
        )
    else:
        print(json.dumps({"result": "pass", "gpus": [{"name": f"{machine.board.gpu_name}, emulated", "rounds": 1}]}))
    return 0


def flash(machine: Machine, _arguments: list[str]) -> int:
    """Runs on the controller, which stands for the flash host."""
    machine.record("reimage")
    machine.install()
    machine.reboot_flag.write_text("")
    while machine.reboot_flag.exists():
        time.sleep(0.1)
    print("Flash is successful")
    return 0


_TOOLS: dict[str, Callable[[Machine, list[str]], int]] = {
    tool.__name__.replace("_", "-"): tool
    for tool in (nvidia_smi, rmmod, modprobe, systemctl, kill, stop_jobs, gpu_worker, flash)
}

if __name__ == "__main__":
    sys.exit(_TOOLS[sys.argv[3]](Machine(Path(sys.argv[1]), sys.argv[2]), sys.argv[4:]))
