"""Belief rules. Start at `infer.solve`, which lists the passes.

`rulebook` compiles the rules and `facts` reads the facts. `forward_chaining` matches them, and
`grounding` makes a `net`, whose numbering is in `propositions` and whose evidence is in `sources`.
`overrides` finds its exceptions. `ml` and `bayes` update it for some `cases`, which gives a
`solution`. `listing` makes that the `beliefs` of one case, and `tables` the decisions for many.
`conjunctions`, `joint`, `explain`, `ask` and `audit` answer the rest.
"""
