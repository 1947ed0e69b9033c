---
- name: Test the GPUs of idle machines
  hosts: "{{ targets | default('all') }}"
  gather_facts: false
  tasks:
    - name: Check that no settings lie where they would be ignored
      fleethealth.gpu.controller:
        call: check_files
      run_once: true

    - name: Leave out hosts that are not part of the fleet
      ansible.builtin.meta: end_host
      when: not lookup('fleethealth.gpu.setting', 'fleethealth_managed')

    - name: Run the role
      ansible.builtin.import_role:
        name: fleethealth.gpu.burn_in
        rolespec_validate: false

    - name: Say how it ended
      ansible.builtin.debug:
        msg: "{{ burn_in_result.outcome }}: {{ burn_in_result.msg }}"

- name: Check that there was a fleet
  ansible.builtin.import_playbook: controller/require_hosts.yml
