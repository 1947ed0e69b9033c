---
- name: Put the checkpoint library on the machines
  hosts: "{{ targets | default('all') }}"
  gather_facts: false
  roles:
    - role: fleethealth.gpu.checkpoints
      when: lookup('fleethealth.gpu.setting', 'fleethealth_managed')
