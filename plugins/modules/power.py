#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: power
short_description: Switch a machine off and on from outside it
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - The middle of the role C(fleethealth.gpu.power_cycle), delegated to the host that can reach the switch. It does not
    ask whether the machine is idle; the role does.
  - It records that the power is off before it cuts it. Any later call for the same machine switches it on first.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
  - fleethealth.gpu.common.bmc
  - fleethealth.gpu.common.boardctl
  - fleethealth.gpu.common.cluster
options:
  machine:
    description: The machine whose power this is.
    type: str
    required: true
  state:
    description: V(restored) only finishes a cycle that was begun. V(cycled) also begins one.
    type: str
    choices: [restored, cycled]
    required: true
  power:
    description: The driver, one of V(redfish), V(ipmi), V(boardctl), V(command) and V(url).
    type: str
  ipmi_arguments:
    description: More arguments for C(ipmitool).
    type: raw
  power_off_command:
    description: Switches the power off.
    type: raw
  power_on_command:
    description: Switches it on, and does nothing if it is on.
    type: raw
  power_off_url:
    description: A URL, or a mapping with C(url), C(method), C(body) and C(headers), that switches it off.
    type: raw
  power_on_url:
    description: The same, to switch it on.
    type: raw
  off_seconds:
    description: How long the power stays off. By default 15, or 300 for what may be a Spark.
    type: float
  platform:
    description: The machine's platform, if known.
    type: str
  boot_id:
    description: The machine's present boot, if known.
    type: str
  folder:
    description: Where cycles are recorded.
    type: path
    default: ~/.local/state/fleethealth/power
"""

EXAMPLES = r"""
- name: Use it through its role
  ansible.builtin.include_role:
    name: fleethealth.gpu.power_cycle
"""

RETURN = r"""
outcome:
  description: V(done), V(pending) (not yet), V(skipped) (not possible here), V(failed) or V(inconclusive) (no run).
  returned: always
  type: str
msg:
  description: The reason for the outcome.
  returned: always
  type: str
begun:
  description: Whether this step's cycle has been made, by this call or an earlier one.
  returned: when it is V(done)
  type: bool
"""

from typing import Any, Mapping

from ..module_utils.module_support import BMC_OPTIONS, BOARDCTL_OPTIONS, CLUSTER_OPTIONS, run_action
from ..module_utils.rungs import power
from ..module_utils.rungs.power_drivers import switch_for
from ..module_utils.schedulers.base import Options
from ..module_utils.schedulers.kubernetes import Kubernetes
from ..module_utils.session.ledger import Result, Session

_RAW = ("ipmi_arguments", "power_off_command", "power_on_command", "power_off_url", "power_on_url")


def act(session: Session, params: Mapping[str, Any]) -> Result:
    switch, may_cut = switch_for(session.host, params), params["state"] == "cycled"
    off_seconds = params["off_seconds"] or power.off_seconds_for(params["platform"], params["power"])
    if session.check_mode:
        switch.inspect()
        details = {"begun": may_cut, "boot_before": None}
        return Result("done", f"would switch it off for {off_seconds:g} s", may_cut, details)
    outlet = power.Outlet(session.host, session.step, params["folder"], params["machine"], switch)
    cluster = Kubernetes(session, Options(node=params["node"], kubernetes=params["kubernetes"]))
    has_stranded_pods = (params["scheduler"] or "").lower() == "kubernetes" and session.step.unanswered
    return outlet.cycle(
        off_seconds, params["boot_id"], may_cut, cluster.mark_out_of_service if has_stranded_pods else None
    )


def main() -> None:
    options = {
        **BMC_OPTIONS,
        **CLUSTER_OPTIONS,
        **BOARDCTL_OPTIONS,
        **{name: {"type": "raw"} for name in _RAW},
        **{name: {"type": "str"} for name in ("power", "platform", "boot_id")},
        "machine": {"type": "str", "required": True},
        "state": {"type": "str", "choices": ["restored", "cycled"], "required": True},
        "off_seconds": {"type": "float"},
        "folder": {"type": "path", "default": power.FOLDER},
    }
    run_action(options, act, on_the_machine=False, must_finish=True)


if __name__ == "__main__":
    main()
