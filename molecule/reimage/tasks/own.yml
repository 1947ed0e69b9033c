---
- name: Send the machine through the lab's network installer
  ansible.builtin.copy:
    content: network
    dest: "{{ fleethealth_host_root }}/../rebooting"
    mode: "0644"
  delegate_to: localhost
