"""The drivers of the core, and their ties to Ansible and the store."""
