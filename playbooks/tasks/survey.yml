---
# Surveys the hosts for which `_fleethealth_pass` has a start.
- name: Survey
  ansible.builtin.import_role:
    name: fleethealth.gpu.survey
    rolespec_validate: false
  vars:
    _fleethealth_start: "{{ _fleethealth_pass['pass'].starts[inventory_hostname] }}"
  when: inventory_hostname in _fleethealth_pass['pass'].starts
  ignore_errors: true  # noqa: ignore-errors (a host that fails is recorded as not surveyed)
  ignore_unreachable: true
