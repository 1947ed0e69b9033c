---
- name: Survey the machines
  ansible.builtin.import_tasks: survey.yml

- name: Judge the signals
  fleethealth.gpu.controller:
    call: observe
    pass: "{{ _fleethealth_pass['pass'] }}"
  run_once: true
  register: _fleethealth_pass
