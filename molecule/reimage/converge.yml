---
- name: Reimage
  hosts: all
  gather_facts: false
  tasks:
    - name: Run cordon
      ansible.builtin.import_role:
        name: fleethealth.gpu.cordon

    - name: It comes back under a new host key, and is provisioned
      ansible.builtin.include_tasks: ../shared/tasks/case.yml
      vars:
        role: reimage
        says: new root filesystem, and provisioned
        does: [reimage]
        fleethealth_provision_playbook: '{{ playbook_dir }}/provision.yml'

    - name: The cordon outlived it, the playbook ran, and the logs were saved
      vars:
        root: '{{ fleethealth_host_root }}'
      ansible.builtin.assert:
        that:
          - (root ~ '/var/lib/fleethealth/cordon') is file
          - (root ~ '/etc/provisioned') is file
          - query('ansible.builtin.fileglob', reimage_prepared.logs_saved_in ~ '/*kernel.log') != []
