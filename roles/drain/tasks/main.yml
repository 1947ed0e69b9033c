---
- name: Drain the machine
  fleethealth.gpu.drain:
    command: "{{ fleethealth_drain_command | default(omit) }}"
    wait_seconds: "{{ fleethealth_drain_wait_seconds | default(omit) }}"
    daemons: "{{ fleethealth_gpu_daemons | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: drain_result
