---
- name: Try the failures
  hosts: all
  gather_facts: false
  vars:
    fleethealth_power: '{{ ''boardctl'' if inventory_hostname == ''thor-1'' else ''command'' }}'
  tasks:
    - name: An outlet that does nothing is found out
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: power_cycle
        says: ran on while
        inject: [--break=plug]
        fails: true
        fleethealth_power: command

    - name: Power is not cut if it could not be restored
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: power_cycle
        says: was not found
        fails: true
        fleethealth_power: command
        fleethealth_power_on_command: [missing]

    - name: A busy GPU is refused
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: power_cycle
        says: held by train
        inject: [--job=train, --line=a job starts]
        fails: true

    - name: A silent machine is left alone
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: power_cycle
        says: set fleethealth_repair_lost
        inject: [--silence]
        fails: true

    - name: Unless that is allowed
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: power_cycle
        says: power-cycled
        does: [power_cycle]
        fleethealth_repair_lost: true
