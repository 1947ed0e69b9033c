---
- name: Reboot
  hosts: all
  gather_facts: false
  tasks:
    - name: It comes back
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: reboot
        says: new boot id
        does: [reboot]
        reboot_reason: a drill

    - name: The reason is on the machine
      vars:
        root: '{{ fleethealth_host_root }}'
      ansible.builtin.assert:
        that:
          - '''a drill'' in lookup(''ansible.builtin.file'', root ~ ''/var/lib/fleethealth/history.log'')'
