---
- name: Lift the holds or verdicts of machines
  hosts: "{{ targets | default('all') }}"
  gather_facts: false
  tasks:
    - name: Refuse a whole fleet
      ansible.builtin.import_tasks: tasks/named.yml

    - name: Record the decision
      fleethealth.gpu.controller:
        call: decide
        decision: release
        reason: "{{ reason | default('') }}"
        accept_loss: "{{ accept_loss | default(false) }}"
      run_once: true
      register: _fleethealth_pass

    - name: Tell the machines
      ansible.builtin.import_tasks: tasks/hold_marker.yml

- name: Check that there was a fleet
  ansible.builtin.import_playbook: controller/require_hosts.yml
