---
- name: Run the burn-in
  fleethealth.gpu.burn_in:
    ptx: "{{ lookup('ansible.builtin.file', role_path ~ '/files/multiply.ptx') }}"
    expected_gpus: "{{ _fleethealth_step.expected_gpus | default(omit) }}"
    seconds: "{{ fleethealth_burn_in_seconds | default(omit) }}"
    command: "{{ fleethealth_burn_in_command | default(omit) }}"
    daemons: "{{ fleethealth_gpu_daemons | default(omit) }}"
    xid_classes: "{{ fleethealth_xid_classes | default(omit) }}"
    patterns: "{{ fleethealth_patterns | default(omit) }}"
    trust_user_lines: "{{ fleethealth_trust_user_lines | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: burn_in_result
