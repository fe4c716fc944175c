"""Relational features of a log.

`log` indexes a trace, `features` defines deictic references and the tests on them, `rows` evaluates
those, and `enumeration` lists the ones that occur. `translation` writes features as conditions of
the language, so that the interpreter can say which of two `candidates` is more specific.
`quantities` tells amounts from labels, and `invariants` finds the predicates that are positions.
"""
