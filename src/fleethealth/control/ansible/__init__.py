"""Reading the inventory through Ansible, and running playbooks."""
