---
# Runs `role` after `inject`. It must say what matches `says`, fail only if `fails`, and do exactly `does`.
- name: Set the case up
  ansible.builtin.command:
    argv: "{{ ['fleethealth', 'lab', 'inject', inventory_dir, '--mend'] + ansible_play_hosts + inject | default([]) }}"
  delegate_to: localhost
  run_once: true
  changed_when: false

- name: Note what has been done so far
  ansible.builtin.set_fact:
    done_before: "{{ lookup('ansible.builtin.file', inventory_dir ~ '/actions.jsonl').splitlines() | length }}"
    failure: ""

- name: Run the role and keep its failure
  block:
    - name: Run the role
      ansible.builtin.include_role:
        name: fleethealth.gpu.{{ role }}
  rescue:
    - name: Keep its failure
      ansible.builtin.set_fact:
        failure: "{{ ansible_failed_result.msg }}"

- name: Check it against the machine's own account
  vars:
    said: "{{ failure or lookup('ansible.builtin.vars', role ~ '_result').msg }}"
    lines: "{{ lookup('ansible.builtin.file', inventory_dir ~ '/actions.jsonl').splitlines()[done_before:] }}"
    done: "{{ lines | map('from_json') | selectattr('machine', 'eq', inventory_hostname) | map(attribute='action') }}"
  ansible.builtin.assert:
    that:
      - said is search(says)
      - (failure != '') == fails | default(false)
      - done | list == does | default([])
    fail_msg: "it did {{ done }} and said: {{ said }}"
