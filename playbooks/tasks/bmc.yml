---
# Reads the BMC that `_fleethealth_bmc` orders, and leaves an answer, whatever happens. It is silent, for the password.
- name: Read the BMC over the network
  fleethealth.gpu.bmc_sensors:
    protocol: "{{ _fleethealth_bmc.protocol }}"
    bmc_address: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_address') }}"
    bmc_user: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_user') }}"
    bmc_password: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_password') }}"
    bmc_system: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_bmc_system') }}"
    power_verify: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_verify') }}"
    ipmi_arguments: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_ipmi_arguments') }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_flash_host_root') }}"
  delegate_to: "{{ _fleethealth_bmc.host }}"
  vars:
    ansible_become: false
  timeout: "{{ _fleethealth_bmc.seconds }}"
  register: _fleethealth_bmc_result
  ignore_errors: true
  ignore_unreachable: true
  no_log: true
