---
- name: Uncordon the machine
  fleethealth.gpu.uncordon:
    command: "{{ fleethealth_resume_command | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: uncordon_result
