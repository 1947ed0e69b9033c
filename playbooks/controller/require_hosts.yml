---
# Ansible itself only warns of an empty inventory, and exits with 0.
- name: Refuse an empty inventory
  hosts: "{{ '!all' if groups['all'] else 'localhost' }}"
  gather_facts: false
  tasks:
    - name: Say that nothing was surveyed
      ansible.builtin.fail:
        msg: the inventory has no hosts, so nothing was surveyed; name one with -i
