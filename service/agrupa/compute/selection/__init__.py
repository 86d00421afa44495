"""How many clusters there are, and whether they are real."""
