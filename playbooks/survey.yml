---
- name: Survey the fleet
  hosts: all
  gather_facts: false
  tasks:
    - name: Check the settings
      fleethealth.gpu.controller:
        call: check
      run_once: true

    - name: Leave out hosts that are not part of the fleet
      ansible.builtin.meta: end_host
      when: not lookup('fleethealth.gpu.setting', 'fleethealth_managed')

    - name: Survey
      ansible.builtin.import_role:
        name: fleethealth.gpu.survey
        rolespec_validate: false

    - name: Show the findings
      ansible.builtin.debug:
        msg: "{{ survey_result.findings or 'no faults in this boot (' ~ survey_result.gpu.platform ~ ')' }}"

- name: Check that there was a fleet
  ansible.builtin.import_playbook: controller/require_hosts.yml
