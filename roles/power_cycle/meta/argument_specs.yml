---
# Written by `make docs` from src/fleethealth/core/settings.
argument_specs:
  main:
    short_description: Switches an idle machine off and on
    options:
      fleethealth_repair_lost:
        type: bool
        description: Power-cycle the host when it is lost, though work may still be running on it.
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
      fleethealth_reboot_seconds:
        type: float
        description: How long the host may take to come back from a reboot or a power cycle.
      fleethealth_power:
        type: raw
        description: 'How the host is power-cycled: C(redfish), C(ipmi), C(boardctl), C(command) or C(url).'
      fleethealth_power_host:
        type: str
        description: From where the BMC or plug is reached. C(boardctl) runs on C(flash_host).
      fleethealth_power_off_seconds:
        type: float
        description: How long the power stays off, if not 15 s, or 300 s for what may be a Spark.
      fleethealth_power_off_command:
        type: raw
        no_log: true
        description: Switches the host's outlet off.
      fleethealth_power_on_command:
        type: raw
        no_log: true
        description: Switches it on, and must do nothing if it is on.
      fleethealth_power_off_url:
        type: raw
        no_log: true
        description: 'Switches the outlet off: a URL to GET, or a mapping of C(url), C(method), C(body) and C(headers).'
      fleethealth_power_on_url:
        type: raw
        no_log: true
        description: Switches it on, and must do nothing if it is on.
      fleethealth_power_verify:
        type: raw
        description: Whether the BMC's or plug's TLS certificate is verified, or the file of the one to trust.
      fleethealth_power_folder:
        type: str
        description: Where C(power_host) records that the power is off.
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
      fleethealth_ipmi_arguments:
        type: raw
        no_log: true
        description: More arguments for C(ipmitool), like C(-C 17).
      fleethealth_boardctl_serial:
        type: str
        description: The serial number of a Jetson's debug port.
      fleethealth_boardctl_target:
        type: str
        description: The target of C(boardctl -t).
      fleethealth_flash_host:
        type: str
        description: Where the flash tools, C(boardctl), C(reimage_command) and C(netboot_command) run.
      fleethealth_flash_become:
        type: bool
        description: Whether they run as root. Unset, only NVIDIA's tools do.
      fleethealth_flash_host_root:
        type: str
        description: C(host_root), for C(flash_host) and C(power_host).
      fleethealth_jetson_bsp:
        type: str
        description: The prepared C(Linux_for_Tegra) folder on C(flash_host).
      fleethealth_host_root:
        type: str
        description: A folder on the host to treat as its root. Files and commands resolve only inside it.
      power_cycle_reason:
        type: str
        description: Why. It is recorded on the machine.
