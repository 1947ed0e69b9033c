#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: gpu_facts
short_description: Tell a Thor, a Spark, an Orin and a server apart
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Reads the device tree, DMI and the PCI bus. It never calls the driver, so a hung GPU cannot stall it. It changes
    nothing.
extends_documentation_fragment:
  - fleethealth.gpu.common
"""

EXAMPLES = r"""
- name: Identify the board
  fleethealth.gpu.gpu_facts:

- name: Show it
  ansible.builtin.debug:
    var: ansible_facts.gpu.platform
"""

RETURN = r"""
ansible_facts:
  description: Facts to add.
  returned: success
  type: complex
  contains:
    gpu:
      description:
        - The C(platform), which is V(thor), V(spark), V(orin), V(discrete) or V(none).
        - Also C(model), C(release), C(gpus), C(unified_memory), C(driver), C(driver_loaded) and C(driver_version).
      returned: success
      type: dict
"""

from ..module_utils.hardware.platforms import read_gpu_facts
from ..module_utils.module_support import run_reader


def main() -> None:
    run_reader({}, lambda host, params: {"ansible_facts": {"gpu": read_gpu_facts(host)}})


if __name__ == "__main__":
    main()
