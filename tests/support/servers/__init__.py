"""Real servers, each started for a test and bound to loopback or a namespace."""
