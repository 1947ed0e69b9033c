---
- name: Provision
  hosts: all
  gather_facts: false
  tasks:
    - name: Leave a mark
      ansible.builtin.copy:
        content: 'yes'
        dest: '{{ fleethealth_host_root }}/etc/provisioned'
        mode: '0644'
