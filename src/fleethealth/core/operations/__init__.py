"""What is done to a machine, step by step and within the budget. Nothing here names a rule."""
