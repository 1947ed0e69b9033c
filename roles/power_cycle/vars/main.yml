---
power_cycle_by_boardctl: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power') == 'boardctl' }}"
power_cycle_host: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_flash_host' if power_cycle_by_boardctl else 'fleethealth_power_host') }}"
power_cycle_step: "{{ _fleethealth_step | default({'token': power_cycle_token}) }}"
power_cycle_phases:
  restore: "{{ power_cycle_earlier }}"
  gate: "{{ scheduler_result if lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') != 'none' else {'outcome': 'done'} }}"
  prepare: "{{ power_cycle_prepared }}"
  switch: "{{ power_cycle_switched }}"
  confirm: "{{ power_cycle_confirmed }}"
power_cycle_next: "{{ power_cycle_phases | fleethealth.gpu.next_phase('power_cycle') }}"
