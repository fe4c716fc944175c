"""Learning first-order belief rules from relations, and fitting and scoring such rules.

`learner` lists the passes. `facts` reads what a program states, and `graph` turns that into edges
and properties. `mining` proposes path `clauses`, `walks` finds their instances, and `targets`
sorts those into hits and misses. `refinement` adds conditions, `selection` chooses a rule set
under `noisy_or`, and `writing` makes the file.
"""
