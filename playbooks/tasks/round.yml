---
- name: Record the outcomes and claim the next steps
  fleethealth.gpu.controller:
    call: advance
    pass: "{{ _fleethealth_pass['pass'] }}"
  run_once: true
  register: _fleethealth_pass

# One task for both, since even one that is skipped costs a process for each host.
- name: Carry out this round's orders for the jobs, or read the BMCs
  ansible.builtin.include_tasks: "{{ 'bmc.yml' if _fleethealth_pass['pass'].bmcs | default({}) else 'rank.yml' }}"
  vars:
    _fleethealth_rank: "{{ _fleethealth_pass['pass'].errands[inventory_hostname] }}"
    _fleethealth_bmc: "{{ _fleethealth_pass['pass'].bmcs[inventory_hostname] }}"
  when: inventory_hostname in (_fleethealth_pass['pass'].bmcs | default({}) or _fleethealth_pass['pass'].errands | default({}))

- name: Run this round's steps
  ansible.builtin.include_tasks: step.yml
  vars:
    _fleethealth_step: "{{ _fleethealth_pass['pass'].steps[inventory_hostname] }}"
  when: inventory_hostname in _fleethealth_pass['pass'].steps

- name: Go on to the next round
  ansible.builtin.include_tasks: round.yml
  when: >-
    (_fleethealth_pass['pass'].steps or _fleethealth_pass['pass'].errands | default({})
    or _fleethealth_pass['pass'].bmcs | default({})) | length > 0
