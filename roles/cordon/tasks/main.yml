---
- name: Cordon the machine
  fleethealth.gpu.cordon:
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    reason: "{{ cordon_reason | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: cordon_result
