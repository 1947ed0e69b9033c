---
- name: Install or remove the guard
  fleethealth.gpu.guard:
    state: "{{ 'present' if lookup('fleethealth.gpu.setting', 'fleethealth_guard') else 'absent' }}"
    scheduler: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') }}"
    node: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_node_name') or inventory_hostname }}"
    kubernetes:
      command: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_guard_kubectl') }}"
    environment: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_guard_environment') }}"
    xid_classes: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_xid_classes') }}"
    patterns: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_patterns') }}"
    trust_user_lines: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_trust_user_lines') }}"
    host_root: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_host_root') }}"
  register: guard_result
