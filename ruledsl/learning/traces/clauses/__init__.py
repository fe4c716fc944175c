"""From rules for single effects to the rules that are written, which have whole outcomes.

`assembly` lists the steps. `certain` merges deterministic effects, `outcomes` and `consequences`
join dependent ones, `exceptions` keeps their meaning under overriding, `moves` keeps each thing in
one place, and `writer` makes statements of them.
"""
