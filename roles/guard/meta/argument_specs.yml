---
# Written by `make docs` from src/fleethealth/core/settings.
argument_specs:
  main:
    short_description: Installs or removes the guard
    options:
      fleethealth_scheduler:
        type: raw
        description: 'What starts work on the host: C(none), C(kubernetes), C(slurm) or C(flux).'
      fleethealth_node_name:
        type: str
        description: The host's name in the scheduler, if not that in the inventory.
      fleethealth_guard:
        type: bool
        description: Whether the role C(guard) installs the guard, or removes it.
      fleethealth_guard_environment:
        type: raw
        no_log: true
        description: Variables for the scheduler's client on the host itself, for the guard.
      fleethealth_guard_kubectl:
        type: raw
        no_log: true
        description: How the guard runs kubectl.
      fleethealth_xid_classes:
        type: raw
        description: Xid numbers, each with the kind that it is to have.
      fleethealth_patterns:
        type: raw
        description: More lines to recognise, each with a C(pattern) and a C(kind), and for a C(host_fault) a C(cause).
      fleethealth_trust_user_lines:
        type: bool
        description: Count lines that user space wrote into the kernel log, for drills.
      fleethealth_host_root:
        type: str
        description: A folder on the host to treat as its root. Files and commands resolve only inside it.
