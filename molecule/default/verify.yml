---
- name: Try the failures, and return the machines
  hosts: all
  gather_facts: false
  tasks:
    - name: The cordon is there
      vars:
        root: '{{ fleethealth_host_root }}'
      ansible.builtin.assert:
        that: [(root ~ '/var/lib/fleethealth/cordon') is file]

    - name: A service is stopped
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: drain
        says: stopped vllm.service
        inject: [--service=vllm]

    - name: A job that stays is named
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: drain
        says: held by train
        inject: [--job=train, --line=a job starts]
        fails: true
        fleethealth_drain_command: []
        fleethealth_drain_wait_seconds: 0

    - name: A drain command that fails is no drain
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: drain
        says: was not found
        fails: true
        fleethealth_drain_command: [missing]

    - name: The cordon is lifted
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: uncordon
        says: ^uncordoned; started vllm.service

    - name: The second time there is none
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: uncordon
        says: not cordoned

    - name: A person cordons the machine
      ansible.builtin.copy:
        content: mine
        dest: '{{ fleethealth_host_root }}/var/lib/fleethealth/cordon'
        mode: '0644'
      delegate_to: localhost

    - name: Their cordon is not taken over
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: cordon
        says: cordoned by a person
        fails: true

    - name: Nor is it lifted
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: uncordon
        says: cordoned by a person
        fails: true

    - name: A survey of a root that is not there fails
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: survey
        says: is outside
        fails: true
        fleethealth_host_root: /nowhere
