"""`fleethealth simulate`: scenario files, and the core on a virtual clock."""
