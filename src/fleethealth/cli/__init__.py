"""The `fleethealth` command."""
