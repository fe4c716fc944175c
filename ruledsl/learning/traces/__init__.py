"""Action rules from logged steps. Start at `learner`, which lists the passes.

`objective` is what they all minimise. `relational` makes features of the log, `search` finds rules
for single effects, `clauses` joins those into whole rules, and `report` writes the file. Around the
search, `alignment` matches unnamed objects, `noise` mends observation errors and `items` finds
hidden state. `anchoring` and `graph_matching` serve `alignment`, and `rewards` adds rewards and
endings. `fitting` and `scoring` work on any program's action rules.
"""
