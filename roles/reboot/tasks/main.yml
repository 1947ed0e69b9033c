---
- name: Reboot the machine
  fleethealth.gpu.reboot:
    seconds: "{{ fleethealth_reboot_seconds | default(omit) }}"
    daemons: "{{ fleethealth_gpu_daemons | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    reason: "{{ reboot_reason | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: reboot_result
