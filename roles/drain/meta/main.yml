---
galaxy_info:
  author: The fleethealth authors
  description: Waits until no job holds the GPU
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
