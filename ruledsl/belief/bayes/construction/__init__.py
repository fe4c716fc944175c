"""From a ground net to a Bayesian network.

It takes a `case`, and finds the `roles` of its facts and variables. `builder` makes the nodes: a
`cpt` for a variable with few parents; `gates`, a `sweep` or `chains` (with `log_odds`) for one with
many; `cycles` for causes that run in one; and `stated` for uncertain facts. `faults` words the
messages.
"""
