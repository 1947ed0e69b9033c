---
galaxy_info:
  author: The fleethealth authors
  description: Opens a machine to work again
  license: GPL-3.0-or-later
  min_ansible_version: "2.19"
