#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: readiness
short_description: Find what a repair would need of a machine
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Used by C(fleethealth doctor). It changes nothing, and does not touch the GPU.
extends_documentation_fragment:
  - fleethealth.gpu.common
options:
  commands:
    description: Programs to look for, each under the name of its setting.
    type: dict
    default: {}
"""

EXAMPLES = r"""
- name: SurveyStatus for libcuda
  fleethealth.gpu.readiness:
"""

RETURN = r"""
may_repair:
  description: Whether this user can see who holds the GPU, and can write a cordon.
  returned: success
  type: bool
libcuda:
  description: Whether the linker knows C(libcuda.so.1). C(jit) says the same of the PTX compiler.
  returned: success
  type: bool
missing:
  description: The settings whose programs were not found.
  returned: success
  type: list
  elements: str
"""

from ..module_utils.module_support import run_reader
from ..module_utils.monitoring.readiness import read_readiness


def main() -> None:
    run_reader(
        {"commands": {"type": "dict", "default": {}}}, lambda host, params: read_readiness(host, params["commands"])
    )


if __name__ == "__main__":
    main()
