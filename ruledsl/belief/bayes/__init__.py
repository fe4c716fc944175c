"""Bayes' rule on the Bayesian network that belief rules spell out.

`posteriors` is the way in. It splits the net into independent `parts`, and makes a `part_network`
of each, with a `cpt` for each variable. `marginals` solves such a `network` by variable
`elimination`, and `jeffrey` fits uncertain evidence. `faults` words what stands in the way.
"""
