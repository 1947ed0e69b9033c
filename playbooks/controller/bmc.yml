---
# Run by `fleethealth run`, `watch` and `doctor`, apart from the surveys and steps, which no BMC may hold up.
- name: Read the BMCs
  hosts: all
  gather_facts: false
  any_errors_fatal: false
  strategy: ansible.builtin.host_pinned
  vars:
    _fleethealth_orders: "{{ lookup('ansible.builtin.env', 'FLEETHEALTH_ORDERS') }}/{{ inventory_hostname | hash('sha256') }}"
    _fleethealth_bmc: "{{ lookup('ansible.builtin.file', _fleethealth_orders) | from_json }}"
  tasks:
    - name: Leave out hosts that were not asked about
      ansible.builtin.meta: end_host
      when: _fleethealth_orders is not file

    - name: Read the BMC
      ansible.builtin.import_tasks: ../tasks/bmc.yml

    - name: Keep its answer
      ansible.builtin.set_fact:
        _fleethealth_outcome:
          result: "{{ _fleethealth_bmc_result | dict2items | selectattr('key', 'in', kept) | items2dict }}"
      vars:
        kept: [readings, sensor_errors, refused, is_off, msg]
