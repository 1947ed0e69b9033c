---
- name: Uncordon the machine
  fleethealth.gpu.uncordon:
    command: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_resume_command') }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root') }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  register: uncordon_result

- name: Uncordon it in its scheduler
  ansible.builtin.include_role:
    name: fleethealth.gpu.scheduler
    rolespec_validate: false
  vars:
    scheduler_action: uncordon
  when:
    - lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') != 'none'
    - uncordon_result.outcome | default('') == 'done'

- name: Keep the result
  ansible.builtin.set_fact:
    uncordon_result: "{{ [uncordon_result, scheduler_result] | fleethealth.gpu.first_undone }}"
  when:
    - lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') != 'none'
    - uncordon_result.outcome | default('') == 'done'

- name: Start the services that span hosts
  ansible.builtin.include_tasks: service.yml
  loop: "{{ uncordon_services }}"
  loop_control:
    loop_var: uncordon_service
    label: "{{ uncordon_service.key }}"
  when: uncordon_result.outcome | default('') == 'done'

- name: Stop if it was not done
  ansible.builtin.fail:
    msg: "{{ uncordon_result.msg }}"
  when: _fleethealth_step is not defined and uncordon_result.outcome | default('') != 'done'
