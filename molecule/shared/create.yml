---
- name: Create
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Start a lab
      ansible.builtin.command:
        argv: [fleethealth, lab, up, "{{ molecule_ephemeral_directory }}/lab", --board=thor, --board=spark, --board=orin, --board=server]
      changed_when: true
