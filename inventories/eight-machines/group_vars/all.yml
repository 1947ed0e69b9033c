---
ansible_become: true
ansible_pipelining: true

# Report only. Go on to cordon, then repair, once you agree with the verdicts.
fleethealth_mode: observe
fleethealth_budget: 2
