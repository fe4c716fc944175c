"""The matcher: constants as integers, relations as columns, joins and definitions."""
