---
# One whole pass with no controller process: survey, judge, then repair in rounds.
- name: Survey and judge the fleet
  hosts: all
  gather_facts: false
  strategy: ansible.builtin.linear
  tasks:
    - name: Check the settings and fetch the cursors
      fleethealth.gpu.controller:
        call: begin
      register: _fleethealth_pass

    - name: Survey
      ansible.builtin.import_role:
        name: fleethealth.gpu.survey
        rolespec_validate: false
      vars:
        _fleethealth_start: "{{ _fleethealth_pass['pass'].starts[inventory_hostname] }}"
      when: inventory_hostname in _fleethealth_pass['pass'].starts
      ignore_errors: true  # noqa: ignore-errors (a host that fails is recorded as not surveyed)
      ignore_unreachable: true

    - name: Judge the signals
      fleethealth.gpu.controller:
        call: observe
        pass: "{{ _fleethealth_pass['pass'] }}"
      register: _fleethealth_pass

    - name: Repair
      ansible.builtin.include_tasks: tasks/round.yml
      when: not ansible_check_mode

    - name: Show the fleet
      fleethealth.gpu.controller:
        call: finish
        pass: "{{ _fleethealth_pass['pass'] }}"
      when: not ansible_check_mode

- name: Check that there was a fleet
  ansible.builtin.import_playbook: controller/require_hosts.yml
