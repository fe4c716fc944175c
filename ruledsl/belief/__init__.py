"""Belief rules. Start at `infer.solve`, which lists the passes.

`ground` makes a net of the rules and facts. `ml` and `bayes` update it for some `cases`, which
gives a `solution`. `results` lists that for one case, and `tables` decides many. `conjunctions`,
`joint`, `explain`, `ask` and `audit` answer the other questions.
"""
