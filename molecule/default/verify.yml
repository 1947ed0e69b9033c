---
- name: Verify
  hosts: thor-1,spark-1,orin-nx-1
  gather_facts: false
  tasks:
    - name: Look for the cordon
      ansible.builtin.stat:
        path: "{{ fleethealth_host_root }}/var/lib/fleethealth/cordon"
        get_mime: false
        get_attributes: false
      register: cordon

    - name: Check the machines' own account
      vars:
        lines: "{{ lookup('ansible.builtin.file', inventory_dir ~ '/actions.jsonl').splitlines() | map('from_json') }}"
      ansible.builtin.assert:
        that:
          - not cordon.stat.exists
          - >-
            lines | selectattr('machine', 'eq', inventory_hostname) | map(attribute='action') | list
            == ['gpu_reset', 'reboot', 'reimage', 'burn_in']
