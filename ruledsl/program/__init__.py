"""Semantic analysis: statements become a checked `Program`.

build, model            the passes in their order; their result
belief_rules            the belief rules, with each choice as one row
includes, loads         other rule files; tables as facts
signatures, sorts       each name's arity and values; numbers and dates
roles, declarations     one role for each name; `combine` and `observable` lines
expressions, normalise  desugaring
facts, measurements     ground facts; tests as conclusions
stratification          the order of definitions
logic                   unification, entailment and satisfiability of conditions
specificity             which rule overrides which; `nested_rules` and `threshold_chains` shorten it
open_rows               the names whose rules leave cases out
queries, probes         what a user asks; a conjunction as a rule
magic_sets              a program narrowed to a query
"""
