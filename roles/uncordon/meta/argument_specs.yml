---
argument_specs:
  main:
    short_description: Opens a machine to work again
    options:
      fleethealth_resume_command:
        type: raw
        description: Run on the host to start what the drain command stopped.
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
