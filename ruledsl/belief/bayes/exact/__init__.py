"""Bayesian networks as tables, and exact inference on them.

`parts` splits the `nodes` into independent `network`s. `marginals` solves one by variable
`elimination`, `jeffrey` fits uncertain evidence, and `credal` bounds the posteriors over open rows.
`marginal_map` finds the likeliest joint values.
"""
