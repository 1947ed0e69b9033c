"""Which GPUs are on the bus, and how well devices are joined to it."""

from fleethealth.core.checks.gpu import BUSY_PERCENT
from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import TICKET, Check, add
from fleethealth.core.model import Action

# By generation.
_GIGATRANSFERS = {1: 2.5, 2: 5, 3: 8, 4: 16, 5: 32, 6: 64}
ACCEPT = "If that is as it should be: `fleethealth release {0} --accept-loss --only {1}`."
_RESEAT = "Reseat the card and its riser, or move it to another slot."


@add(
    Check(
        "gpus_missing",
        TICKET,
        "The machine has fewer GPUs than it should",
        f"Power-cycle it, then reseat or replace the card. {ACCEPT}",
        min_rung=Action.REBOOT,
        bars_reimage=True,
        is_loss=True,
    )
).on("equipment")
def gpus_are_missing(machine: Reading) -> Finding:
    present, expected = machine.number("gpus"), machine.machine.expected_gpus
    return f"it has {present:g} of its {expected} GPUs" if present < expected else GOOD


NARROW = add(
    Check(
        "pcie_narrow",
        TICKET,
        "A GPU, a NIC or a switch above one has fewer lanes than it has had, or a server's than both ends offer",
        f"{_RESEAT} {ACCEPT}",
        min_rung=Action.REBOOT,
        is_loss=True,
    )
)


@NARROW.on("pcie")
def link_is_narrow(device: Reading) -> Finding:
    lanes, best = device.number("lanes"), device.best("lanes", at_first=device.number("max_lanes", 0))
    return (
        f"{device.text('kind', 'device')} {device.name} has {lanes:g} of its {best:g} lanes" if lanes < best else GOOD
    )


@NARROW.on("gpu")
def gpu_link_is_narrow(gpu: Reading) -> Finding:
    """An idle GPU may give up lanes to save power, and then it has lowered its speed too."""
    # A desktop's slots often share their lanes by design. A server's GPU is known by its ECC.
    offered = gpu.number("max_lanes", 0) if "ecc_uncorrected" in gpu.values else 0
    lanes, best = gpu.number("lanes"), gpu.best("lanes", at_first=offered)
    if lanes >= best:
        return GOOD
    is_awake = gpu.number("busy_percent", 0) > BUSY_PERCENT or gpu.number("generation") >= gpu.number("max_generation")
    return f"GPU {gpu.name} has {lanes:g} of its {best:g} lanes" if is_awake else None


@add(
    Check(
        "pcie_replays",
        TICKET,
        "A GPU's link sends packets again over {limit} times a minute for each lane and GT/s: 31 at Gen5 x16",
        _RESEAT,
        limit=0.06,
        readings=2,
        min_rung=Action.REBOOT,
    )
).on("gpu_details")
def link_replays(gpu: Reading) -> Finding:
    per_minute = 60 * gpu.rise("replays") / gpu.seconds
    most = gpu.limit * _GIGATRANSFERS.get(int(gpu.number("max_generation", 0)), 32) * gpu.number("max_lanes", 16)
    if per_minute > most:
        return f"the PCIe link of GPU {gpu.name} replays {per_minute:.0f} packets a minute"
    return GOOD if per_minute <= most / 2 else None


PCIE_ERROR = add(
    Check(
        "pcie_error",
        TICKET,
        "A device has had a fatal PCIe error",
        f"`lspci -s` names the device. {_RESEAT}",
        readings=1,
        is_event=True,
        min_rung=Action.REBOOT,
    )
)


@PCIE_ERROR.on("pcie")
def had_fatal_error(device: Reading) -> Finding:
    if device.rise("fatal_errors"):
        return f"the link of {device.text('kind', 'device')} {device.name} has had a fatal PCIe error"
    return GOOD


@add(
    Check(
        "pcie_corrected_errors",
        TICKET,
        "The link of a GPU, a NIC, a storage controller or a switch corrects {limit} errors a minute",
        _RESEAT,
        limit=600,
        min_rung=Action.REBOOT,
    )
).on("pcie")
def corrects_errors(device: Reading) -> Finding:
    per_minute = 60 * device.rise("corrected_errors") / device.seconds
    if per_minute >= device.limit:
        return f"the link of {device.text('kind', 'device')} {device.name} corrects {per_minute:.0f} errors a minute"
    return GOOD if per_minute < device.limit / 2 else None
