"""Semantic analysis: statements become a checked `Program`.

`build` lists the passes, and `model` is their result. `expressions` desugars, and `sorts` checks
numbers and dates. `queries` checks what a user asks, and `magic_sets` narrows a program to it.
`logic` reasons about conditions, and `specificity` decides which rule overrides which. `probes`
turns a conjunction into a rule, and `open_rows` finds the names that lack a base rate.
"""
