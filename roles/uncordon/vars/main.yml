---
uncordon_services: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_services') | dict2items | selectattr('value.hosts', 'contains', inventory_hostname) }}"
