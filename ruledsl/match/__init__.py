"""A Datalog engine on columns, which finds the instances of rules.

`constants` and `relation` hold the data. `query` joins relations, and `fixpoint` recurses.
`arithmetic` evaluates expressions and aggregates.
`patterns` compiles conditions to queries, `definitions` derives `define` lines, and `matcher` puts
these together for one program. `overriding` finds which instances override which.
"""
