"""What serves only callers and collections of other releases."""
