---
- name: Destroy
  hosts: localhost
  gather_facts: false
  tasks:
    - name: Stop the lab
      ansible.builtin.command:
        argv: [fleethealth, lab, down, "{{ molecule_ephemeral_directory }}/lab"]
        removes: "{{ molecule_ephemeral_directory }}/lab/lab.json"

    - name: Remove it
      ansible.builtin.file:
        path: "{{ molecule_ephemeral_directory }}/lab"
        state: absent
