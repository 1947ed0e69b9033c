---
- name: Climb the whole ladder and return
  hosts: thor-1,spark-1,orin-nx-1
  gather_facts: false
  roles:
    - fleethealth.gpu.gpu_reset
    - fleethealth.gpu.reboot
    - fleethealth.gpu.reimage
    - fleethealth.gpu.burn_in
    - fleethealth.gpu.uncordon
  post_tasks:
    - name: Check that the cordon outlived the reboot and the reimage
      ansible.builtin.assert:
        that: uncordon_result.msg == 'uncordoned'
