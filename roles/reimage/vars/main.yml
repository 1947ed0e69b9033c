---
reimage_implied_method: "{{ 'command' if lookup('fleethealth.gpu.setting', 'fleethealth_reimage_command') else 'tasks' }}"
reimage_method: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_reimage', unset=reimage_implied_method) }}"
reimage_host: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_power_host' if reimage_method == 'redfish' else 'fleethealth_flash_host') }}"
reimage_step: "{{ _fleethealth_step | default({'token': reimage_token}) }}"
