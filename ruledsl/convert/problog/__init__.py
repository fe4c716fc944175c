"""ProbLog import.

`terms` parses the text, and `clauses` brings it to a normal form without function symbols.
`tabling` finds the numbers that arithmetic reaches, and `importer` writes the rules.
"""
