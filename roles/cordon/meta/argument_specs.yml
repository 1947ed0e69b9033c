---
argument_specs:
  main:
    short_description: Closes a machine to new work
    options:
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
      cordon_reason:
        type: str
        description: Why. It is recorded on the machine.
