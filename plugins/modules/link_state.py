#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: link_state
short_description: Read the carrier and its counters for each wired port
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Reports physical Ethernet and InfiniBand ports. Bridges, container interfaces, Wi-Fi and USB gadgets are left out.
    It changes nothing.
extends_documentation_fragment:
  - fleethealth.gpu.common
options:
  interfaces:
    description: Interfaces to report even if they are not physical ports, such as a bond.
    type: list
    elements: str
    default: []
"""

EXAMPLES = r"""
- name: Read the ports
  fleethealth.gpu.link_state:
  register: ports
"""

RETURN = r"""
links:
  description:
    - Each port's C(name), C(carrier), C(enabled), C(operstate), C(speed) in Mb/s, C(carrier_changes),
      C(carrier_up_count) and C(carrier_down_count).
  returned: success
  type: list
  elements: dict
"""

from ..module_utils.hardware.ports import read_links
from ..module_utils.module_support import run_reader


def main() -> None:
    options = {"interfaces": {"type": "list", "elements": "str", "default": []}}
    run_reader(options, lambda host, params: {"links": read_links(host, params["interfaces"])})


if __name__ == "__main__":
    main()
