"""PPDDL to rules. Start at `translate.import_ppddl`.

`sexpressions` reads the text, and `parser` with `expressions` makes a planning `task` of it.
`conflicts` splits each operator's effect into independent rules, and `translate` writes the
statements. `statics` shrinks an operator that would split into too many.
"""
