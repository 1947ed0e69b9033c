---
- name: Check that this machine may be erased
  ansible.builtin.assert:
    that:
      - fleethealth_allow_reimage | default(false) | bool
      - fleethealth_reimage_command | default([]) | length > 0
    fail_msg: a reimage erases the machine, so it needs fleethealth_allow_reimage and fleethealth_reimage_command
    quiet: true

- name: Look for a flash that an earlier controller began
  fleethealth.gpu.flash: &flash
    machine: "{{ inventory_hostname }}"
    folder: "{{ fleethealth_flash_folder | default(omit) }}"
    seconds: "{{ fleethealth_reimage_seconds | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  delegate_to: "{{ fleethealth_flash_host | default('localhost') }}"
  register: reimage_earlier

- name: Mark the root filesystem
  fleethealth.gpu.reimage:
    phase: prepare
    flasher: "{{ reimage_earlier.flasher }}"
    daemons: "{{ fleethealth_gpu_daemons | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    reason: "{{ reimage_reason | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  when: not reimage_earlier.begun | default(true)
  register: reimage_prepared

- name: Run the flash command
  fleethealth.gpu.flash:
    <<: *flash
    command: "{{ fleethealth_reimage_command }}"
    carried: "{{ reimage_prepared.carried }}"
  delegate_to: "{{ fleethealth_flash_host | default('localhost') }}"
  when: reimage_prepared.outcome | default('') == 'done'
  register: reimage_flashed
  failed_when: false
  no_log: true  # flash tools take passwords as arguments

- name: Wait for the new root filesystem
  vars:
    reimage_flash: "{{ reimage_earlier if reimage_earlier.begun | default(false) else reimage_flashed }}"
  fleethealth.gpu.reimage:
    phase: confirm
    carried: "{{ reimage_flash.carried }}"
    seconds: "{{ fleethealth_reimage_seconds | default(omit) }}"
    host_root: "{{ fleethealth_host_root | default(omit) }}"
    reason: "{{ reimage_reason | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  when: reimage_flash.outcome | default('') == 'done'
  register: reimage_confirmed

- name: Keep the last result
  vars:
    reimage_last: "{{ [reimage_earlier, reimage_prepared, reimage_flashed, reimage_confirmed] | reject('skipped') | last }}"
  ansible.builtin.set_fact:
    reimage_result: "{{ reimage_last | dict2items | rejectattr('key', 'in', ['invocation', 'exception']) | items2dict }}"

- name: Stop if the flash failed
  ansible.builtin.fail:
    msg: "{{ reimage_result.msg }}"
  when: _fleethealth_step is not defined and reimage_result.outcome | default('') not in ['done', 'skipped']
