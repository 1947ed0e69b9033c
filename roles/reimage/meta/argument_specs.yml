---
argument_specs:
  main:
    short_description: Erases and reinstalls an idle machine with your flash command
    options:
      fleethealth_allow_reimage:
        type: bool
        description: Must be true. A reimage erases the machine.
      fleethealth_reimage_command:
        type: raw
        description: The command that flashes this machine.
      fleethealth_flash_host:
        type: str
        description: Where that command runs.
      fleethealth_flash_folder:
        type: str
        description: Where that host records each flash.
      fleethealth_reimage_seconds:
        type: float
        description: How long the flash may take, and then the return.
      fleethealth_gpu_daemons:
        type: list
        elements: str
        description: More process names that may hold the GPU of a drained machine.
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
      reimage_reason:
        type: str
        description: Why. It is recorded on the machine.
