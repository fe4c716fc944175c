"""Planning domains in PDDL and PPDDL.

`importer` and `exporter` share the syntax tree in `formulas` and `effects`.
"""
