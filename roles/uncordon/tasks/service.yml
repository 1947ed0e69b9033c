---
# plugins/plugin_utils/sequences/service_start.py says which task is due.
- name: Forget the last service
  ansible.builtin.set_fact:
    uncordon_parts: {}
    uncordon_started: {}
    uncordon_ready: {}

- name: Look at each of its hosts
  fleethealth.gpu.service_part:
    action: look
  args: &part
    name: "{{ uncordon_service.key }}"
    service: "{{ uncordon_service.value }}"
    member: "{{ item }}"
    machine: "{{ inventory_hostname }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root', host=item) }}"
    step: "{{ _fleethealth_step | default(omit) }}"
  delegate_to: "{{ item }}"
  loop: "{{ uncordon_service.value.hosts }}"
  loop_control:
    label: "{{ uncordon_service.key }} on {{ item }}"
  when: uncordon_next.phase == 'look'
  register: uncordon_parts
  failed_when: false
  ignore_unreachable: true

- name: Start it
  fleethealth.gpu.service_part:
    action: start
  args: *part
  delegate_to: "{{ item }}"
  loop: "{{ uncordon_service.value.hosts }}"
  loop_control:
    label: "{{ uncordon_service.key }} on {{ item }}"
  when: uncordon_next.phase == 'start'
  register: uncordon_started
  failed_when: false
  ignore_unreachable: true

- name: Wait until it is ready
  fleethealth.gpu.service_part:
    action: await_ready
  args: *part
  delegate_to: "{{ item }}"
  loop: "{{ uncordon_service.value.hosts }}"
  loop_control:
    label: "{{ uncordon_service.key }} on {{ item }}"
  when: uncordon_next.phase == 'await_ready'
  register: uncordon_ready
  failed_when: false
  ignore_unreachable: true

- name: Keep the result
  ansible.builtin.set_fact:
    uncordon_result: "{{ uncordon_next.result }}"
