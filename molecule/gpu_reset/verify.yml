---
- name: Try the failures
  hosts: all
  gather_facts: false
  tasks:
    - name: With no reload only a server is reset
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: gpu_reset
        says: "{{ by_board[inventory_hostname.split('-')[0]] }}"
        by_board: {thor: primary GPU, spark: Not Supported, orin: no nvidia-smi, server: reset the GPU}
        fleethealth_driver_reload: false
        does: '{{ [''gpu_reset''] if inventory_hostname == ''server-1'' else [] }}'

    - name: A hang ends at the deadline
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: gpu_reset
        says: did not finish in 5 s
        inject: [--break=reset]
        fails: true
        fleethealth_reset_seconds: 5

    - name: Both daemons are running
      vars:
        root: '{{ fleethealth_host_root }}'
      ansible.builtin.assert:
        that:
          - (root ~ '/proc/900') is directory
          - (root ~ '/proc/901') is directory

    - name: A busy GPU is refused
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: gpu_reset
        says: held by train
        inject: [--job=train, --line=a job starts]
        fails: true
