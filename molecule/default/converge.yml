---
- name: Take one machine of each kind out of service
  hosts: thor-1,spark-1,orin-nx-1
  gather_facts: false
  roles:
    - fleethealth.gpu.survey
    - fleethealth.gpu.cordon
    - fleethealth.gpu.drain
