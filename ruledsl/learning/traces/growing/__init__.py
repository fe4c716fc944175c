"""Finding the rules of one effect at a time."""
