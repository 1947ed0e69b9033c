---
# survey, cordon, drain and uncordon, which change nothing the second time.
scenario:
  test_sequence: [create, converge, idempotence, verify, destroy]
