"""Planning: the best policy for a file's action rules.

`planner` lists the passes. `search` grows an `envelope` of states, guided by `lao` and the
heuristics of `relaxation`, and `values` solves it exactly, as an explicit `mdp`. With hidden state,
`pomdp` searches beliefs instead, and `observations` says what is seen. Either gives a `strategy`,
which `report` words, and which `rollout` and `agent` follow. `bounds` values the states that are
not expanded, `verdict` says how near a policy is to the best, and `deadline` when to stop.
"""
