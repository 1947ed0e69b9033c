# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Whether two identities are one machine's, and two interfaces one port's. `system.identity` reads an identity."""

from __future__ import annotations

import re
from typing import Any, Mapping

# A Spark shows each ConnectX-7 port twice, as enp1s0f0np0 and enP2p1s0f0np0.
_PCI_DOMAIN = re.compile(r"(?<=^en)P\d+(?=p\d+s\d+f\d+np\d+$)")


def port_of(interface: str) -> str:
    return _PCI_DOMAIN.sub("", interface)


def is_same_machine(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool | None:
    """None where they cannot tell, or contradict themselves, as after the swap of a NIC or of a board."""
    votes = set()
    if one.get("serial") and other.get("serial"):
        votes.add(one["serial"] == other["serial"])
    macs, other_macs = set(one.get("macs", ())), set(other.get("macs", ()))
    # Some in common, as when a card has been moved, only cast doubt on a serial that differs.
    if macs and other_macs and (votes or macs == other_macs or macs.isdisjoint(other_macs)):
        votes.add(not macs.isdisjoint(other_macs))
    # Virtual machines that were cloned while they ran share a boot id, and nothing else.
    is_same_boot = bool(one.get("boot_id")) and one["boot_id"] == other.get("boot_id")
    if is_same_boot and votes != {False}:
        return True
    return votes.pop() if len(votes) == 1 else None
