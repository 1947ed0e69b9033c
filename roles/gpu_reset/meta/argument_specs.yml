---
argument_specs:
  main:
    short_description: Resets the GPUs of an idle machine
    options:
      fleethealth_driver_reload:
        type: bool
        description: Reload the driver where nvidia-smi cannot reset the GPU.
      fleethealth_reset_seconds:
        type: float
        description: How long each command may take.
      fleethealth_gpu_daemons:
        type: list
        elements: str
        description: More process names that may hold the GPU of a drained machine.
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
      gpu_reset_reason:
        type: str
        description: Why. It is recorded on the machine.
