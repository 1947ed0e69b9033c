"""`fleethealth watch`: a channel to each host, and the controller that listens to them."""
