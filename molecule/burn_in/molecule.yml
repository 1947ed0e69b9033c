---
# The burn-in's role and judgement, around the lab's emulated worker.
scenario:
  name: burn_in
