---
- name: Cycle the power
  hosts: all
  gather_facts: false
  vars:
    fleethealth_power: '{{ ''boardctl'' if inventory_hostname == ''thor-1'' else ''command'' }}'
  tasks:
    - name: It comes back
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: power_cycle
        says: new boot id
        does: [power_cycle]
