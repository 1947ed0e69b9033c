---
# Written by `make docs` from src/fleethealth/core/settings.
argument_specs:
  main:
    short_description: Erases and reinstalls an idle machine
    options:
      fleethealth_ticket_dir:
        type: str
        description: Where tickets are written, if not in C(tickets) beside the SQLite file (under PostgreSQL, the
          default one).
      fleethealth_scheduler:
        type: raw
        description: 'What starts work on the host: C(none), C(kubernetes), C(slurm) or C(flux).'
      fleethealth_node_name:
        type: str
        description: The host's name in the scheduler, if not that in the inventory.
      fleethealth_scheduler_host:
        type: str
        description: Where the scheduler's client runs, if not on the controller for Kubernetes, and on the host
          for the others.
      fleethealth_scheduler_become:
        type: bool
        description: Whether the client runs as root. Unset, it does everywhere but on the controller.
      fleethealth_scheduler_environment:
        type: raw
        no_log: true
        description: Variables for the client, like C(KUBECONFIG), C(SLURM_CONF), C(FLUX_URI) or C(PATH).
      fleethealth_scheduler_folder:
        type: str
        description: Where C(scheduler_host) records which jobs have had their signal.
      fleethealth_takes_over_reasons:
        type: raw
        description: Slurm's or Flux's drain reasons, like C(Kill task failed), that may be replaced by ours and
          then lifted.
      fleethealth_kubernetes_command:
        type: raw
        no_log: true
        description: How kubectl is run, like C(k3s kubectl).
      fleethealth_kubernetes_cordon:
        type: raw
        description: How a node is cordoned.
      fleethealth_kubernetes_evict_bare_pods:
        type: bool
        description: Evict pods that no controller would start again, as C(kubectl drain --force) does.
      fleethealth_kubernetes_delete_emptydir_data:
        type: bool
        description: Evict pods that have an C(emptyDir), as C(kubectl drain --delete-emptydir-data) does.
      fleethealth_kubernetes_device_plugin:
        type: str
        description: A regular expression for the name of the device plugin's DaemonSet.
      fleethealth_checkpoint_seconds:
        type: float
        description: How long a job has between its checkpoint signal and being evicted, requeued or stopped.
      fleethealth_drain_wait_seconds:
        type: float
        description: How long one pass waits for jobs to leave. The next pass waits again.
      fleethealth_gpu_daemons:
        type: raw
        description: More process names that may hold the GPU of a drained machine.
      fleethealth_power_host:
        type: str
        description: From where the BMC or plug is reached. C(boardctl) runs on C(flash_host).
      fleethealth_power_verify:
        type: raw
        description: Whether the BMC's or plug's TLS certificate is verified, or the file of the one to trust.
      fleethealth_bmc_address:
        type: raw
        no_log: true
        description: 'The host''s BMC: a name, C(name:port), or for Redfish a URL.'
      fleethealth_bmc_user:
        type: str
        description: The user on the BMC.
      fleethealth_bmc_password:
        type: raw
        no_log: true
        description: Its password. Keep it in a vault.
      fleethealth_bmc_system:
        type: str
        description: The Redfish system, where the BMC has several.
      fleethealth_boardctl_serial:
        type: str
        description: The serial number of a Jetson's debug port.
      fleethealth_boardctl_target:
        type: str
        description: The target of C(boardctl -t).
      fleethealth_allow_reimage:
        type: bool
        description: Allow this host to be erased.
      fleethealth_reimage:
        type: raw
        description: 'How: C(jetson), C(efibootmgr), C(redfish), C(command) or C(tasks). The last two follow from
          their own settings.'
      fleethealth_reimage_command:
        type: raw
        no_log: true
        description: Run on C(flash_host) to reimage this host.
      fleethealth_reimage_tasks:
        type: str
        description: A tasks file that reimages this host. A relative path starts at the inventory's folder.
      fleethealth_reimage_host_key:
        type: raw
        description: How the new system's SSH key comes to be trusted.
      fleethealth_host_key_command:
        type: raw
        no_log: true
        description: Run on the controller to print the new system's public host keys.
      fleethealth_provision_playbook:
        type: str
        description: Run on the new system before its burn-in. A relative path starts at the inventory's folder.
      fleethealth_reimage_seconds:
        type: float
        description: How long each of the flash, the return and the provisioning may take.
      fleethealth_flash_host:
        type: str
        description: Where the flash tools, C(boardctl), C(reimage_command) and C(netboot_command) run.
      fleethealth_flash_become:
        type: bool
        description: Whether they run as root. Unset, only NVIDIA's tools do.
      fleethealth_flash_folder:
        type: str
        description: Where C(flash_host) records each flash, so that none runs twice.
      fleethealth_flash_host_root:
        type: str
        description: C(host_root), for C(flash_host) and C(power_host).
      fleethealth_jetson_bsp:
        type: str
        description: The prepared C(Linux_for_Tegra) folder on C(flash_host).
      fleethealth_jetson_usb_port:
        type: str
        description: The port of the host's recovery cable, as in C(/sys/bus/usb/devices), like C(1-3).
      fleethealth_jetson_trust_cable:
        type: bool
        description: Flash a board that does not show its serial number on USB while it runs, so that its cable
          cannot be checked.
      fleethealth_jetson_flash_arguments:
        type: raw
        no_log: true
        description: The arguments of C(l4t_initrd_flash.sh), less C(--usb-instance), if the board is not NVIDIA's
          kit.
      fleethealth_jetson_recovery_command:
        type: raw
        no_log: true
        description: Run on C(flash_host) to put the board in recovery mode, in place of C(boardctl) or a reboot.
      fleethealth_jetson_reset_command:
        type: raw
        no_log: true
        description: Run on C(flash_host) to reset the board, in place of C(boardctl).
      fleethealth_netboot_entry:
        type: str
        description: A regular expression for the label of the UEFI entry that C(efibootmgr) boots once.
      fleethealth_netboot_command:
        type: raw
        no_log: true
        description: Run before a network boot, to make your server offer the installer to this host, once.
      fleethealth_host_root:
        type: str
        description: A folder on the host to treat as its root. Files and commands resolve only inside it.
      reimage_reason:
        type: str
        description: Why. It is recorded on the machine.
