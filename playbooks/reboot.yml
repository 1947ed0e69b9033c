---
- name: Reboot idle machines
  hosts: "{{ targets | default('all') }}"
  gather_facts: false
  serial: 1
  any_errors_fatal: true
  tasks:
    - name: Refuse a whole fleet
      ansible.builtin.import_tasks: tasks/named.yml

    - name: Check that no settings lie where they would be ignored
      fleethealth.gpu.controller:
        call: check_files
      run_once: true

    - name: Leave out hosts that are not part of the fleet
      ansible.builtin.meta: end_host
      when: not lookup('fleethealth.gpu.setting', 'fleethealth_managed')

    - name: Run the role
      ansible.builtin.import_role:
        name: fleethealth.gpu.reboot
        rolespec_validate: false

    - name: Say how it ended
      ansible.builtin.debug:
        msg: "{{ reboot_result.outcome }}: {{ reboot_result.msg }}"

- name: Check that there was a fleet
  ansible.builtin.import_playbook: controller/require_hosts.yml
