---
power_cycle_by_boardctl: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power') == 'boardctl' }}"
power_cycle_host: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_flash_host' if power_cycle_by_boardctl else 'fleethealth_power_host') }}"
power_cycle_step: "{{ _fleethealth_step | default({'token': power_cycle_token}) }}"
