---
# A reboot, proven by a new boot id.
scenario:
  name: reboot
