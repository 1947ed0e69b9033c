"""The core on the store, and its ties to Ansible."""
