---
- name: Look at the machine
  ansible.builtin.import_tasks: look.yml

- name: Ask the scheduler for the jobs that the machine could not name
  ansible.builtin.include_tasks: jobs.yml
  when: lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') != 'none' and survey_result.unnamed | default([]) | length > 0
