# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)
"""Compares the ports that a machine had with those that it has. Each is a mapping of names to rates in Mb/s."""

from __future__ import annotations

from typing import Mapping

PORT_KINDS = ("ethernet", "infiniband")


def renamed_ports(before: Mapping[str, float], now: Mapping[str, float]) -> list[str]:
    """Those that have gone, and for which one as fast has come. A new system can give a port another name."""
    new, renamed = sorted(rate for name, rate in now.items() if name not in before), []
    for name, rate in sorted(before.items(), key=lambda port: -port[1]):
        if name not in now and new and new[-1] >= rate:
            new.pop()
            renamed.append(name)
    return renamed


def ports_lacking(before: Mapping[str, float], now: Mapping[str, float]) -> dict[str, str]:
    """Each that is down or slow, with a sentence."""
    renamed = renamed_ports(before, now)
    return {
        name: f"{name} runs at {now[name] / 1000:g} of its {rate / 1000:g} Gb/s" if name in now else f"{name} is down"
        for name, rate in before.items()
        if name not in renamed and now.get(name, -1) < rate
    }
