#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: bmc_sensors
short_description: Read a machine's fans, power supplies and event log from its BMC
version_added: 0.2.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Delegate it to the host that can reach the BMC. It only reads, and judges nothing.
  - A BMC that cannot be read does not fail the task. RV(sensor_errors) says why.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.bmc
options:
  protocol:
    description: How the BMC is read. V(ipmi) needs C(ipmitool).
    type: str
    choices: [redfish, ipmi]
    required: true
  ipmi_arguments:
    description: More arguments for C(ipmitool).
    type: raw
"""

EXAMPLES = r"""
- name: Read the BMC
  fleethealth.gpu.bmc_sensors:
    protocol: redfish
    bmc_address: "{{ fleethealth_bmc_address }}"
    bmc_user: "{{ fleethealth_bmc_user }}"
    bmc_password: "{{ fleethealth_bmc_password }}"
  delegate_to: localhost
  register: bmc
"""

RETURN = r"""
readings:
  description: Under C(bmc), the fans and supplies that are fitted, each part in trouble, and the last logged faults.
  returned: success
  type: dict
sensor_errors:
  description: Under C(bmc), why it could not be read.
  returned: success
  type: dict
refused:
  description: Whether the BMC refused the login. Trying again soon may lock the account.
  returned: success
  type: bool
is_off:
  description: Whether the machine is off, in which case nothing more was read.
  returned: success
  type: bool
"""

from typing import Any, Mapping

from ..module_utils.common.errors import HostError
from ..module_utils.common.values import as_argv, as_switch_or_path
from ..module_utils.module_support import BMC_OPTIONS, run_reader
from ..module_utils.monitoring.bmc.from_outside import read_bmc
from ..module_utils.system.host import Host


def read(host: Host, params: Mapping[str, Any]) -> dict[str, Any]:
    try:
        arguments = as_argv(params["ipmi_arguments"] or [])
    except ValueError as error:
        raise HostError(f"ipmi_arguments cannot be split into words: {error}; correct its quotes") from None
    verify = as_switch_or_path(params["power_verify"])
    return read_bmc(host, {**params, "ipmi_arguments": arguments, "power_verify": verify})


def main() -> None:
    options = {
        **BMC_OPTIONS,
        "protocol": {"type": "str", "choices": ["redfish", "ipmi"], "required": True},
        "ipmi_arguments": {"type": "raw"},
    }
    run_reader(options, read)


if __name__ == "__main__":
    main()
