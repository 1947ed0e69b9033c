"""The speed and errors of Ethernet, InfiniBand and RoCE ports. Those that flap or go down are for T4 and T5."""

from fleethealth.core.checks.pcie import ACCEPT
from fleethealth.core.checks.reading import GOOD, Finding, Reading
from fleethealth.core.checks.table import TICKET, Check, add
from fleethealth.core.model import Action

_CABLE = "Reseat or replace the cable, then look at the NIC and the switch's port."
# Each counter's rise in a second that is too much. Those that a slow program or a busy switch raises are left out.
_MAX_RDMA_RATES = {
    "symbol_error": 120 / 3600,
    "link_error_recovery": 5 / 60,
    "port_rcv_errors": 10,
    "local_link_integrity_errors": 0,
    "excessive_buffer_overrun_errors": 0,
}

SLOW = add(
    Check(
        "port_slow",
        TICKET,
        "A port runs below its rate",
        f"{_CABLE} {ACCEPT}",
        min_rung=Action.REBOOT,
        is_loss=True,
    )
)


def _is_slow(port: Reading, network: str) -> Finding:
    rate, expected = port.number("mbps"), port.machine.equipment.get(network, {}).get(port.name, 0)
    return f"{port.name} runs at {rate / 1000:g} of its {expected / 1000:g} Gb/s" if rate < expected else GOOD


@SLOW.on("ethernet")
def ethernet_is_slow(port: Reading) -> Finding:
    return _is_slow(port, "ethernet")


@SLOW.on("rdma")
def rdma_is_slow(port: Reading) -> Finding:
    """A RoCE port is its interface under another name, and is judged as that."""
    is_judged = port.text("interface", "") in port.machine.equipment.get("ethernet", ()) and "is_roce" in port.values
    return GOOD if is_judged else _is_slow(port, "infiniband")


ERRORS = add(
    Check(
        "port_errors",
        TICKET,
        "A port gets {limit} damaged frames a second; for InfiniBand and RoCE also 120 symbol errors an hour, "
        "5 recoveries a minute, or any overrun or integrity error",
        _CABLE,
        limit=1,
    )
)


@ERRORS.on("ethernet")
def frames_are_damaged(port: Reading) -> Finding:
    rate = port.rise("crc_errors") / port.seconds
    if rate >= port.limit:
        return f"{port.name} gets {rate:.0f} frames a second with a wrong CRC"
    return GOOD if rate < port.limit / 2 else None


@ERRORS.on("rdma")
def counters_rise(port: Reading) -> Finding:
    seconds = port.seconds
    for counter, most in _MAX_RDMA_RATES.items():
        rise = port.rise(counter, 0)
        if rise > most * seconds:
            return f"{counter} of {port.name} rose by {rise:g} in {seconds:.0f} s"
    return GOOD


@add(
    Check(
        "gid_missing",
        TICKET,
        "No RoCE v2 GID of an active port holds its interface's address, or an InfiniBand port has none",
        "RDMA cannot connect through it. Take the interface down and up, or reload the NIC's driver.",
        readings=2,
        min_rung=Action.REBOOT,
    )
).on("gids")
def gid_is_missing(port: Reading) -> Finding:
    address = port.text("address", "")
    return GOOD if port.number("has_gid") else f"{port.name} has no GID{address and f' for {address}'}"


FLAPS_OFTEN = add(
    Check(
        "port_flaps_often",
        TICKET,
        "A machine's port has flapped on its own {limit} times in 24 hours, at least 10 minutes apart",
        _CABLE,
        limit=5,
        is_event=True,
    )
)
NIC_FAULT = add(
    Check(
        "nic_fault",
        TICKET,
        "A NIC's driver logged that its firmware is dead, or that it overheats",
        "Look at the card's cooling, then power-cycle the machine. If it comes again, replace the card.",
        is_event=True,
        min_rung=Action.REBOOT,
    )
)
