"""What leaves the controller: pages, tickets, traces and metrics."""
