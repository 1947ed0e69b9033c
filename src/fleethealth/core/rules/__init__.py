"""Who is to blame. Rules raise and clear conditions, and take no machine away."""
