"""The fleet as people and other systems see it: status, alerts, advice and traces."""
