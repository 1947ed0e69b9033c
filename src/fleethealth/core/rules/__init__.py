"""Who is to blame. Rules raise and clear conditions, and take no machine away."""

# Each registers its rules' functions.
from fleethealth.core.rules import gpu, links, reachability

__all__ = ["gpu", "links", "reachability"]
