"""The text of the language: its tree, parser and printer, and diagnostics."""
