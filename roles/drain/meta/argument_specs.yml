---
argument_specs:
  main:
    short_description: Waits until no job holds the GPU
    options:
      fleethealth_drain_command:
        type: raw
        description: Run on the host to ask jobs to checkpoint and leave.
      fleethealth_drain_wait_seconds:
        type: float
        description: How long to wait for jobs to leave.
      fleethealth_gpu_daemons:
        type: list
        elements: str
        description: More process names that may hold the GPU of a drained machine.
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
