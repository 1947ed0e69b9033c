"""The controller of the fleethealth.gpu collection."""

# Of every setting's name in an inventory.
PREFIX = "fleethealth_"
