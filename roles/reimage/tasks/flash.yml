---
- name: Run the flash command
  ansible.builtin.command:
    argv: "{{ omit if fleethealth_reimage_command is string else fleethealth_reimage_command }}"
    cmd: "{{ fleethealth_reimage_command if fleethealth_reimage_command is string else omit }}"
    expand_argument_vars: false
  delegate_to: "{{ fleethealth_flash_host | default('localhost') }}"
  timeout: "{{ fleethealth_reimage_seconds | default(3600) | int }}"
  register: reimage_flash
  changed_when: true
  failed_when: false
  no_log: true  # flash tools take passwords as arguments, and print them

- name: Stop if the flash failed
  ansible.builtin.fail:
    msg: >-
      the flash command did not succeed:
      {{ reimage_flash.msg | default('') }} {{ (reimage_flash.stderr | default(''))[-300:] }}
  when: reimage_flash.rc | default(1) != 0

- name: Wait for the new root filesystem
  fleethealth.gpu.reimage:
    phase: confirm
    cordoned: "{{ reimage_result.cordoned }}"
    drained: "{{ reimage_result.drained }}"
    seconds: "{{ fleethealth_reimage_seconds | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    reason: "{{ reimage_reason | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: reimage_result
