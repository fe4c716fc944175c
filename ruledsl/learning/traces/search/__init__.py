"""The search for the rules of one effect at a time.

`theory` runs it for every effect. `greedy` hill-climbs over rule sets, which `model` scores on the
`examples`, and `beam` proposes its conditions. `space`, `scopes` and `counts` say which heads and
conditions are on offer. `trees` and `correlated` handle two cases that the hill climb misses.
"""
