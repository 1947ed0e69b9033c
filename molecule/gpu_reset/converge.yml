---
- name: Reset
  hosts: all
  gather_facts: false
  tasks:
    - name: The holders are stopped for it
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: gpu_reset
        says: (reset the GPU|reloaded the).*stopped and restarted
        does: [gpu_reset]

    - name: Both daemons are running
      vars:
        root: '{{ fleethealth_host_root }}'
      ansible.builtin.assert:
        that:
          - (root ~ '/proc/900') is directory
          - (root ~ '/proc/901') is directory
