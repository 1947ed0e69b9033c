---
- name: Cordon the machine
  fleethealth.gpu.cordon:
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root') }}"
    reason: "{{ cordon_reason | default(omit) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: cordon_result

- name: Cordon it in its scheduler
  ansible.builtin.include_role:
    name: fleethealth.gpu.scheduler
    rolespec_validate: false
  vars:
    scheduler_action: cordon
    scheduler_why: "{{ cordon_reason | default('') }}"
  when:
    - lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') != 'none'
    - cordon_result.outcome | default('') == 'done'

- name: Keep the result
  ansible.builtin.set_fact:
    cordon_result: "{{ scheduler_result | combine({'log': cordon_result.log | default([])}) }}"
  when:
    - lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') != 'none'
    - cordon_result.outcome | default('') == 'done'

- name: Stop if it was not done
  ansible.builtin.fail:
    msg: "{{ cordon_result.msg }}"
  when: _fleethealth_step is not defined and cordon_result.outcome | default('') != 'done'
