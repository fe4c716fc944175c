"""Bayes' rule on the Bayesian network that belief rules spell out.

`rows` is the way in, and `posteriors` lists the passes: the network's `construction`, then `exact`
inference or, past the limit, `sampling`. `shared` answers a table's rows on one complete network,
and `export` lists that network.
"""
