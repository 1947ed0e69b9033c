"""What drives the core: `run`, `watch` and the playbook `remediate`."""
