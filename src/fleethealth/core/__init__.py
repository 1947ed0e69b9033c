"""The decisions, with no Ansible, storage or clock: state, an event and the time go in; steps and events come out.

`rules` raise conditions and cannot take a machine away. `operations` take machines away, and know a condition only by
its response. `engine` joins them into the protocol that every driver speaks.
"""
