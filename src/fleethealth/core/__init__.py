"""The decisions, with no Ansible, storage or clock: state, an event and the time go in; steps and events come out.

`triage` names who is to blame and cannot take a machine away. `lifecycle` takes machines away and does not know the
rules. `engine` joins them into the protocol that every driver speaks.
"""
