"""Belief rules. `ground` builds the net, and `ml` or `exact` updates it.

`answers` is the way in for one case, and `tables` for many. The other packages question the result.
"""
