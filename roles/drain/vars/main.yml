---
drain_has_cluster: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_scheduler') != 'none' }}"
drain_services: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_services') | dict2items | selectattr('value.hosts', 'contains', inventory_hostname) }}"
