---
- name: Take the machines out of service
  hosts: all
  gather_facts: false
  tasks:
    - name: Run survey
      ansible.builtin.import_role:
        name: fleethealth.gpu.survey

    - name: Run cordon
      ansible.builtin.import_role:
        name: fleethealth.gpu.cordon

    - name: Run drain
      ansible.builtin.import_role:
        name: fleethealth.gpu.drain
