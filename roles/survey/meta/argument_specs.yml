---
argument_specs:
  main:
    short_description: Reads a machine's faults, links and GPUs
    options:
      fleethealth_xid_classes:
        type: dict
        description: Xid numbers, each with the kind that it is to have.
      fleethealth_patterns:
        type: list
        elements: dict
        description: More lines to recognise, each with a pattern and a kind.
      fleethealth_trust_user_lines:
        type: bool
        description: Count lines that user space wrote into the kernel log.
      fleethealth_incident_seconds:
        type: float
        description: Hardware lines this close together are one incident.
      fleethealth_app_incident_seconds:
        type: float
        description: Application lines this close together are one incident.
      fleethealth_probe_seconds:
        type: float
        description: How long nvidia-smi may take.
      fleethealth_survey_limit_seconds:
        type: float
        description: How long the survey may take.
      fleethealth_links:
        type: raw
        description: Each switch or cable that the host is on, with its interfaces there.
      fleethealth_host_root:
        type: path
        description: A folder on the host to treat as its root.
