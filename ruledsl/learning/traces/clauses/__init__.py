"""From rules for single effects to the rules that are written, which have whole outcomes.

`assembly` lists the steps. `certain` merges deterministic effects, `outcomes` joins dependent ones,
`exceptions` keeps their meaning under overriding, `moves` adds a departure to each arrival, and
`writer` makes statements of them.
"""
