"""Grounding: from rules and facts to a net of rule instances.

`rulebook` compiles the rules, with those that have no logical variables in `ground_rules`, and
`facts` reads the facts and their `alternatives`. `forward_chaining` matches them, and `grounding`
makes the `net`, whose numbering is in `propositions` and whose evidence is in `sources`.
`overrides` finds its exceptions.
"""
