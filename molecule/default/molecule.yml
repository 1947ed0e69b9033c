---
# The roles, run as in a person's own playbook, on the lab's eight machines.
prerun: false
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${MOLECULE_EPHEMERAL_DIRECTORY}/lab/inventory
scenario:
  test_sequence: [destroy, create, converge, idempotence, side_effect, verify, destroy]
