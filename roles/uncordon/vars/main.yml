---
uncordon_services: "{{ lookup('fleethealth.gpu.setting', 'fleethealth_services') | dict2items | selectattr('value.hosts', 'contains', inventory_hostname) }}"
# While a task loops, its variable holds the last item's result, which has no `results`.
uncordon_phases:
  look: "{{ uncordon_parts if 'results' in uncordon_parts else {} }}"
  start: "{{ uncordon_started if 'results' in uncordon_started else {} }}"
  await_ready: "{{ uncordon_ready if 'results' in uncordon_ready else {} }}"
uncordon_next: >-
  {{ uncordon_phases | fleethealth.gpu.next_phase(
       'start_service', name=uncordon_service.key, hosts=uncordon_service.value.hosts, so_far=uncordon_result) }}
