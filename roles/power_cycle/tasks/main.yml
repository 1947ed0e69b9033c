---
# plugins/plugin_utils/sequences/power_cycle.py says which task is due.
- name: Name this attempt, forget the last one, and note how the switch is worked
  ansible.builtin.set_fact:
    power_cycle_token: "{{ (2**64) | random | string }}"
    power_cycle_as_root: "{{ power_cycle_by_boardctl and lookup('fleethealth.gpu.setting', 'fleethealth_flash_become', unset=true) }}"
    power_cycle_earlier: {}
    scheduler_result: {}
    power_cycle_prepared: {}
    power_cycle_switched: {}
    power_cycle_confirmed: {}

# The tasks that are given a secret are silent. The last two say what they found.
- name: Finish a power cycle that was cut off
  fleethealth.gpu.power:
    state: restored
  args: &power
    machine: "{{ inventory_hostname }}"
    power: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power') }}"
    off_seconds: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_off_seconds') }}"
    power_off_command: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_off_command') }}"
    power_on_command: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_on_command') }}"
    power_off_url: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_off_url') }}"
    power_on_url: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_on_url') }}"
    power_verify: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_verify') }}"
    bmc_address: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_address') }}"
    bmc_user: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_user') }}"
    bmc_password: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_password') }}"
    bmc_system: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_system') }}"
    ipmi_arguments: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_ipmi_arguments') }}"
    jetson_bsp: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_jetson_bsp') }}"
    boardctl_serial: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_boardctl_serial') }}"
    boardctl_target: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_boardctl_target') }}"
    folder: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_folder') }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_flash_host_root') }}"
    step: "{{ power_cycle_step }}"
  delegate_to: "{{ power_cycle_host }}"
  vars: &on_the_power_host
    ansible_become: "{{ hostvars[inventory_hostname].power_cycle_as_root }}"
  when: power_cycle_next.phase == 'restore'
  register: power_cycle_earlier
  failed_when: false
  ignore_unreachable: true
  no_log: true

- name: Check that the scheduler has it closed and empty
  ansible.builtin.include_role:
    name: fleethealth.gpu.scheduler
    rolespec_validate: false
  vars:
    scheduler_action: check
  when: power_cycle_next.phase == 'gate'

- name: Ask the machine whether its power may be cut
  fleethealth.gpu.power_cycle:
    phase: prepare
    gate: "{{ power_cycle_next.arguments.gate }}"
  args: &machine
    repair_lost: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_repair_lost') }}"
    seconds: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_reboot_seconds') }}"
    daemons: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_gpu_daemons') }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root') }}"
    reason: "{{ power_cycle_reason | default(omit) }}"
    step: "{{ power_cycle_step }}"
  when: power_cycle_next.phase == 'prepare'
  register: power_cycle_prepared

- name: Switch the power off and on
  fleethealth.gpu.power:
    state: cycled
    platform: "{{ power_cycle_next.arguments.platform }}"
    boot_id: "{{ power_cycle_next.arguments.boot_id }}"
    scheduler: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') if scheduler_client_host | default('') == power_cycle_host else omit }}"
    node: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_node_name') or inventory_hostname }}"
    kubernetes:
      command: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_kubernetes_command') }}"
  args: *power
  delegate_to: "{{ power_cycle_host }}"
  vars: *on_the_power_host
  environment: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_scheduler_environment') }}"
  when: power_cycle_next.phase == 'switch'
  register: power_cycle_switched
  failed_when: false
  ignore_unreachable: true
  no_log: true

- name: Wait for a new boot
  fleethealth.gpu.power_cycle:
    phase: confirm
    boot_before: "{{ power_cycle_next.arguments.boot_before }}"
  args: *machine
  when: power_cycle_next.phase == 'confirm'
  register: power_cycle_confirmed

- name: Keep the result
  ansible.builtin.set_fact:
    power_cycle_result: "{{ power_cycle_next.result }}"

- name: Stop if it was not done
  ansible.builtin.fail:
    msg: "{{ power_cycle_result.msg }}"
  when: _fleethealth_step is not defined and power_cycle_result.outcome | default('') not in ['done', 'skipped']
