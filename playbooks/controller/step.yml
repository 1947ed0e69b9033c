---
# Run by `fleethealth run`. Each host's orders come as data in a file, where no template in them is evaluated.
- name: Run steps
  hosts: all
  gather_facts: false
  any_errors_fatal: false
  vars:
    _fleethealth_orders: "{{ lookup('ansible.builtin.env', 'FLEETHEALTH_ORDERS') }}/{{ inventory_hostname | hash('sha256') }}"
    _fleethealth_step: "{{ lookup('ansible.builtin.file', _fleethealth_orders) | from_json }}"
  tasks:
    - name: Run the step
      ansible.builtin.import_tasks: ../tasks/step.yml
      when: _fleethealth_orders is file
