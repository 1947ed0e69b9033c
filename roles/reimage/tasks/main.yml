---
- name: Check that this machine may be erased
  ansible.builtin.assert:
    that:
      - fleethealth_allow_reimage | default(false) | bool
      - fleethealth_reimage_command | default([]) | length > 0
    fail_msg: a reimage erases the machine, so it needs fleethealth_allow_reimage and fleethealth_reimage_command
    quiet: true

- name: Mark the root filesystem
  fleethealth.gpu.reimage:
    phase: prepare
    daemons: "{{ fleethealth_gpu_daemons | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    reason: "{{ reimage_reason | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: reimage_result

- name: Flash the machine and prove it
  ansible.builtin.include_tasks: flash.yml
  when: reimage_result.outcome | default('') == 'done' and not ansible_check_mode
