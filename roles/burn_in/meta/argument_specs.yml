---
argument_specs:
  main:
    short_description: Checks that every GPU computes a known answer
    options:
      fleethealth_burn_in_seconds:
        type: float
        description: How long to keep the GPUs working.
      fleethealth_burn_in_command:
        type: raw
        description: A program to run in place of the built-in worker.
      fleethealth_gpu_daemons:
        type: list
        elements: str
        description: More process names that may hold the GPU of a drained machine.
      fleethealth_xid_classes:
        type: dict
        description: Xid numbers, each with the kind that it is to have.
      fleethealth_patterns:
        type: list
        elements: dict
        description: More lines to recognise, each with a pattern and a kind.
      fleethealth_trust_user_lines:
        type: bool
        description: Count lines that user space wrote into the kernel log.
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
