"""The search for the rules of one effect at a time.

`theory` runs it for every effect. `greedy` hill-climbs over rule sets, which `model` scores on a
`contingency` table of the `examples`, and `beam` proposes its conditions. `space`, `scopes` and
`counts` say which heads and conditions are on offer. `trees` and `covering` handle cases that the
hill climb misses, and `plainer` shortens what it found.
"""
