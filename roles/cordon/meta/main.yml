---
galaxy_info:
  author: The fleethealth authors
  description: Closes a machine to new work
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
