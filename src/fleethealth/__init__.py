"""The controller of the fleethealth.gpu collection."""
