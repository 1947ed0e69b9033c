---
- name: Test
  hosts: all
  gather_facts: false
  tasks:
    - name: A healthy GPU passes
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: burn_in
        says: known answer
        does: [burn_in]
