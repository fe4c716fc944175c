"""The Lark grammars of rule files, BIF and PPDDL.

rules.json holds the LALR(1) tables of rules.lark. `make tables` rewrites it with `generate`.
"""
