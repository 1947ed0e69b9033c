---
galaxy_info:
  author: The fleethealth authors
  description: Reads a machine's faults, links and GPUs
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
