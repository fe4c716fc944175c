"""Monte Carlo inference, for networks that are too wide for an exact answer.

`estimates` gives intervals of `confidence` by `importance` sampling, with a `join_graph` or `gibbs`
for the evidence.
"""
