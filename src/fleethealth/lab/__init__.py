"""Stand-in machines on this computer. Only their hardware is emulated; SSH, Ansible and the modules are real."""
