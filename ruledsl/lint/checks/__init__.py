"""The checks, grouped by what they look at. `table` lists them, and docs.md describes each.

misreadings  statements that parse, but not as they were meant
spelling     names that look like a typo of another
usage        names that are read but never supplied, or declared but never used
conditions   the conditions of one statement
duplicates   statements that repeat each other, or differ only in their probabilities
beliefs      how belief rules override each other
base_rates   a missing base rate or `combine` line
modelling    a model in the wrong form, such as a sensor written as an action
contradictions  certain facts and rules that cannot all hold
actions      how action rules interact
"""
