"""The top K rules by J-measure. `itrule` lists the passes, and `ranking` keeps the best so far.

`branch_and_bound` searches a table, and `apriori` sparse baskets.
"""
