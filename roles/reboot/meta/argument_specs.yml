---
argument_specs:
  main:
    short_description: Reboots an idle machine
    options:
      fleethealth_reboot_seconds:
        type: float
        description: How long the machine may take to come back.
      fleethealth_gpu_daemons:
        type: list
        elements: str
        description: More process names that may hold the GPU of a drained machine.
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
      reboot_reason:
        type: str
        description: Why. It is recorded on the machine.
