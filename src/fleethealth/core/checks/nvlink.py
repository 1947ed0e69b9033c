"""NVLinks, the fabric that they form, and its manager."""

from fleethealth.core.checks.pcie import ACCEPT
from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import TICKET, Check, add
from fleethealth.core.model import Action


@add(
    Check(
        "nvlinks_down",
        TICKET,
        "Fewer NVLinks are up than should be",
        f"Check Fabric Manager, then `fleethealth repair {{0}}`. If they stay down, call the vendor. {ACCEPT}",
        min_rung=Action.GPU_RESET,
        bars_reimage=True,
        is_loss=True,
    )
).on("equipment")
def links_are_down(machine: Reading) -> Finding:
    up, expected = machine.number("nvlinks"), machine.machine.equipment.get("nvlinks") or 0
    return f"{up:g} of its {expected} NVLinks are up" if up < expected else GOOD


@add(
    Check(
        "nvlink_errors",
        TICKET,
        "A GPU's NVLinks have to recover, or see {limit} CRC errors a second",
        "`nvidia-smi nvlink -e` names the link. Reseat a bridge; for a baseboard, call the vendor.",
        limit=100,
        readings=2,
        min_rung=Action.GPU_RESET,
    )
).on("nvlink_errors")
def links_have_errors(gpu: Reading) -> Finding:
    if recoveries := gpu.rise("recoveries", 0):
        return f"the NVLinks of GPU {gpu.name} had to recover {recoveries:g} times"
    rate = gpu.rate("crc_errors")
    if rate >= gpu.limit:
        return f"the NVLinks of GPU {gpu.name} see {rate:.0f} CRC errors a second"
    return GOOD if rate < gpu.limit / 2 else None


@add(
    Check(
        "fabric_manager_down",
        TICKET,
        "Fabric Manager does not run, where there are NVSwitches or it has run before",
        f"Read its log, and start nvidia-fabricmanager. Its version must be the driver's. {ACCEPT}",
        min_rung=Action.REBOOT,
        bars_reimage=True,
        is_loss=True,
    )
).on("equipment")
def manager_is_down(machine: Reading) -> Finding:
    is_down = not machine.number("fabric_manager") and machine.machine.equipment.get("fabric_manager")
    return "Fabric Manager is not running" if is_down else GOOD


@add(
    Check(
        "fabric_unhealthy",
        TICKET,
        "A GPU has not joined its NVLink fabric, or calls that degraded",
        "CUDA may refuse to start. Read Fabric Manager's log, and restart it once the GPUs are idle.",
        min_rung=Action.GPU_RESET,
    )
).on("gpu")
def fabric_is_unhealthy(gpu: Reading) -> Finding:
    state, status = gpu.text("fabric_state"), gpu.text("fabric_status", "Success")
    if state.lower() == "not supported":
        return GOOD
    if state.lower() != "completed":
        return f"GPU {gpu.name} has not joined its NVLink fabric ({state})"
    if status.lower() != "success":
        return f"GPU {gpu.name} failed to join its NVLink fabric ({status})"
    health = gpu.text("fabric_health", "Healthy")
    if health.lower() in ("unhealthy", "limited capacity") or gpu.text("fabric_bandwidth", "").lower() == "degraded":
        return f"the NVLink fabric of GPU {gpu.name} is degraded"
    return GOOD
