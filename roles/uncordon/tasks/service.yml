---
# The last of a service's hosts to return is the one that starts it.
- name: Look at each of its hosts
  fleethealth.gpu.service_part:
    action: look
    name: "{{ item.0.key }}"
    service: "{{ item.0.value }}"
    member: "{{ item.1 }}"
    machine: "{{ inventory_hostname }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root', host=item.1) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  delegate_to: "{{ item.1 }}"
  loop: "{{ [uncordon_service] | subelements('value.hosts') }}"
  loop_control:
    label: "{{ item.0.key }} on {{ item.1 }}"
  register: uncordon_parts
  failed_when: false
  ignore_unreachable: true

- name: Decide whether it is to start
  vars:
    uncordon_seen: "{{ uncordon_parts.results | selectattr('owed', 'defined') }}"
    uncordon_out: "{{ uncordon_seen | selectattr('cordoned') | map(attribute='item.1') }}"
    uncordon_is_owed: "{{ uncordon_seen | selectattr('owed') | length > 0 }}"
    uncordon_note: {outcome: done, msg: "{{ uncordon_service.key }} stays stopped until {{ uncordon_out | join(', ') }} is back"}
  ansible.builtin.set_fact:
    uncordon_starts: "{{ uncordon_is_owed and not uncordon_out and uncordon_seen | length == uncordon_parts.results | length }}"
    uncordon_notes: >-
      {{ [] if not uncordon_is_owed else [uncordon_note] if uncordon_out
         else uncordon_parts.results | rejectattr('owed', 'defined') }}

- name: Start it
  fleethealth.gpu.service_part:
    action: start
    name: "{{ item.0.key }}"
    service: "{{ item.0.value }}"
    member: "{{ item.1 }}"
    machine: "{{ inventory_hostname }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root', host=item.1) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  delegate_to: "{{ item.1 }}"
  loop: "{{ [uncordon_service] | subelements('value.hosts') }}"
  loop_control:
    label: "{{ item.0.key }} on {{ item.1 }}"
  when: uncordon_starts
  register: uncordon_started
  failed_when: false
  ignore_unreachable: true

- name: Wait until it is ready
  fleethealth.gpu.service_part:
    action: await_ready
    name: "{{ item.0.key }}"
    service: "{{ item.0.value }}"
    member: "{{ item.1 }}"
    machine: "{{ inventory_hostname }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root', host=item.1) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  delegate_to: "{{ item.1 }}"
  loop: "{{ [uncordon_service] | subelements('value.hosts') }}"
  loop_control:
    label: "{{ item.0.key }} on {{ item.1 }}"
  when: uncordon_starts and (uncordon_started.results | fleethealth.gpu.first_undone).outcome == 'done'
  register: uncordon_ready
  failed_when: false
  ignore_unreachable: true

- name: Keep the result
  vars:
    uncordon_answers: "{{ [uncordon_result] + uncordon_notes + uncordon_started.results + uncordon_ready.results }}"
  ansible.builtin.set_fact:
    uncordon_result: "{{ uncordon_answers | fleethealth.gpu.first_undone }}"
