---
# A reset, by whichever way each board has.
scenario:
  name: gpu_reset
