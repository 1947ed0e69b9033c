#!/usr/bin/python
# Copyright (c) The fleethealth authors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: kernel_faults
short_description: Read faults of GPUs, links and the host from the kernel log
version_added: 0.1.0
author: The fleethealth authors (!UNKNOWN)
description:
  - Reads the lines about GPUs, NICs, memory, processors, PCIe, disks and filesystems since a cursor, and folds each
    storm or cascade into one signal with a count.
  - It uses C(/dev/kmsg), else the journal, else C(dmesg), and fails if none can be read. It changes nothing.
extends_documentation_fragment:
  - fleethealth.gpu.common
  - fleethealth.gpu.common.classifier
  - fleethealth.gpu.common.cursor
"""

EXAMPLES = r"""
- name: Read this boot's faults
  fleethealth.gpu.kernel_faults:
  register: before

- name: Read only what has come since
  fleethealth.gpu.kernel_faults:
    cursor: "{{ before.cursor }}"
"""

RETURN = r"""
signals:
  description:
    - One entry for each incident that began or grew since the cursor, oldest first.
    - Each has an C(id) that stays the same while it grows, C(kind), C(count), C(lines), and C(age) and C(last_age) in
      seconds. Where known it has C(xid), C(gpu), C(pid), C(process), C(job), C(interface) and C(sxids).
    - The kinds V(setup_error), V(host_fault) and V(nic_fault) have a C(cause), and where the line names one a
      C(component). An application fault has C(consequence) set if it came during a hardware fault of its GPU.
  returned: success
  type: list
  elements: dict
cursor:
  description: Pass this to the next call.
  returned: success
  type: dict
gaps:
  description: Stretches of the log that were lost before they could be read.
  returned: success
  type: list
  elements: str
problems:
  description: Patterns that took too long, and without which the log was read.
  returned: success
  type: list
  elements: str
source:
  description: Which of C(/dev/kmsg), C(journal) and C(dmesg) was read.
  returned: success
  type: str
boot_id:
  description: The present boot.
  returned: success
  type: str
"""

from ..module_utils.kernel.log_reader import read_kernel_faults
from ..module_utils.module_support import CLASSIFIER_OPTIONS, CURSOR_OPTIONS, log_options, run_reader


def main() -> None:
    options = {**CLASSIFIER_OPTIONS, **CURSOR_OPTIONS}
    run_reader(options, lambda host, params: read_kernel_faults(host, params["cursor"], log_options(params)))


if __name__ == "__main__":
    main()
