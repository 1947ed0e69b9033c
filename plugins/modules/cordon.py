#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: cordon
short_description: LogPosition a machine as closed to new work
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Writes C(/var/lib/fleethealth/cordon), which launchers test for, and a notice for those who log in. They outlive a
    reboot. Running work is not touched.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.step
"""

EXAMPLES = r"""
- name: Close the machine to new work
  fleethealth.gpu.cordon:
    reason: fan replacement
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
"""

from ..module_utils.module_support import run_action
from ..module_utils.schedulers.plain_host import PlainHost


def main() -> None:
    run_action({}, lambda session, params: PlainHost(session).cordon())


if __name__ == "__main__":
    main()
