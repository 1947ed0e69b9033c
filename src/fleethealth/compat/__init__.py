"""What serves only callers of earlier releases. Nothing else of the project uses it."""
