"""Action rules from logged steps. Start at `learner`, which lists the passes.

`objective` is what they all minimise. `relational` makes features of the log, `search` finds rules
for single effects, `clauses` joins those into whole rules, `world_model` has the interpreter refit
and replay them, and `report` writes the file. Around the search, `alignment` matches unnamed
objects (with `anchoring` and `graph_matching`), `noise` mends observation errors, `items` finds
hidden state, `one_hot` keeps exclusive predicates so, and `rewards` and `endings` add those.
`fitting` and `scoring` work on any program's action rules.
"""
