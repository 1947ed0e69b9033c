---
galaxy_info:
  author: The fleethealth authors
  description: Checks that every GPU computes a known answer
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
