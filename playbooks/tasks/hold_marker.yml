---
# A survey notes a hold on its machine, or takes the note away.
- name: Bring the machines' own notes up to date
  ansible.builtin.import_tasks: survey.yml

- name: Say where that could not be done
  ansible.builtin.debug:
    msg: >-
      The machine's own note of the hold, which binds other stores, is left to the next survey:
      {{ survey_result.msg | default('writing it needs root, as with -b') }}
  when:
    - inventory_hostname in _fleethealth_pass['pass'].starts
    - survey_result.cursor is not defined or (survey_result.hold is none) != (_fleethealth_pass['pass'].starts[inventory_hostname].store.hold is none)
