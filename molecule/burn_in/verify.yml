---
- name: Try the failures
  hosts: all
  gather_facts: false
  tasks:
    - name: A worker that is missing is no verdict
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: burn_in
        says: was not found
        fails: true
        fleethealth_burn_in_command: [missing]

    - name: A wrong answer fails
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: burn_in
        says: wrong answer
        inject: [--break-gpu=1]
        fails: true
        does: [burn_in]

    - name: A busy GPU is refused
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: burn_in
        says: held by train
        inject: [--job=train, --line=a job starts]
        fails: true
