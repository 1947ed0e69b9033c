"""Jobs on hosts with no scheduler: placing their ranks, and keeping them whole."""
