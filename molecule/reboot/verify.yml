---
- name: Try the failures
  hosts: all
  gather_facts: false
  tasks:
    - name: A busy GPU is refused
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: reboot
        says: held by train
        inject: [--job=train, --line=a job starts]
        fails: true

    - name: The job leaves
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: drain
        says: no job

    - name: A hung shutdown fails
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: reboot
        says: not back within 3 s
        inject: [--break=shutdown]
        does: [reboot]
        fails: true
        fleethealth_reboot_seconds: 3
