---
# A power cycle: by boardctl on the Thor, and by an outlet on the others.
scenario:
  name: power_cycle
