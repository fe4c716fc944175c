"""Bayes' rule on the Bayesian network that belief rules spell out.

`rows` is the way in, and `posteriors` lists the passes. It takes a `case`, and finds the `roles` of
its facts and variables. `builder` makes the `nodes` of the network: a `cpt` for a variable with few
parents; `gates`, a `sweep` or `chains` (with `log_odds`) for one with many; `cycles` for causes
that run in one; and `stated` for uncertain facts. `parts` splits the nodes into independent
`network`s.

`marginals` solves one by variable `elimination`, `jeffrey` fits uncertain evidence, and `credal`
bounds the posteriors over open rows. Past the limit, `sampling` gives intervals of `confidence` by
`importance` sampling, with a `join_graph` or `gibbs` for the evidence. `marginal_map` finds the
likeliest joint values.

`shared` answers a table's rows on one complete network, `export` lists that network, and `faults`
words the messages.
"""
