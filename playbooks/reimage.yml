---
- name: Erase and reinstall idle machines
  hosts: "{{ targets | default('all') }}"
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Refuse a whole fleet
      ansible.builtin.import_tasks: tasks/named.yml

    - name: Check that no other host has this one's outlet or cable
      fleethealth.gpu.controller:
        call: check

    - name: Leave out hosts that are not part of the fleet
      ansible.builtin.meta: end_host
      when: not lookup('fleethealth.gpu.setting', 'fleethealth_managed')

    - name: Run the role
      ansible.builtin.import_role:
        name: fleethealth.gpu.reimage
        rolespec_validate: false

    - name: Say how it ended
      ansible.builtin.debug:
        msg: "{{ reimage_result.outcome }}: {{ reimage_result.msg }}"

- name: Check that there was a fleet
  ansible.builtin.import_playbook: controller/require_hosts.yml
