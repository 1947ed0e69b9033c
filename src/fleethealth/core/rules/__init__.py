"""Who is to blame. Rules raise and clear conditions, and take no machine away."""

# Each registers its rules' functions.
from fleethealth.core.rules import gpu, links, log_faults, reachability, readings

__all__ = ["gpu", "links", "log_faults", "reachability", "readings"]
