"""The one store: the fleet's state, its signals and the journal."""
