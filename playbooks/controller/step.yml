---
# Run by `fleethealth run`. Each host's orders come as data in a file, where no template in them is evaluated.
- name: Run steps
  hosts: all
  gather_facts: false
  any_errors_fatal: false
  vars:
    _fleethealth_orders: "{{ lookup('ansible.builtin.env', 'FLEETHEALTH_ORDERS') }}/{{ inventory_hostname | hash('sha256') }}"
    _fleethealth_order: "{{ lookup('ansible.builtin.file', _fleethealth_orders) | from_json }}"
    # The step goes to the machine whole, and the settings hold secrets that are not for it.
    _fleethealth_step: "{{ _fleethealth_order | dict2items | rejectattr('key', 'eq', 'settings') | items2dict }}"
  tasks:
    - name: Run the step
      ansible.builtin.import_tasks: ../tasks/step.yml
      when: _fleethealth_orders is file
