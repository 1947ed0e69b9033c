---
- name: Drain what is beyond the machine
  ansible.builtin.include_tasks: beyond.yml
  when: drain_has_cluster or drain_services | length > 0

- name: Drain the machine
  fleethealth.gpu.drain:
    phase: "{{ 'finish' if drain_has_cluster or drain_services else 'all' }}"
    gate: "{{ drain_gate if drain_has_cluster or drain_services else omit }}"
    command: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_drain_command') }}"
    units: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_drain_units') }}"
    waits_for: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_drain_waits_for') }}"
    wait_seconds: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_drain_wait_seconds') }}"
    checkpoint_seconds: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_checkpoint_seconds') }}"
    daemons: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_gpu_daemons') }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root') }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: drain_result
