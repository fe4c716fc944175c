"""Why and why-not explanations of a belief.

`proposition` is the entry point, and `tree` builds the proof tree. `ml` and `bayes` show each
method's arithmetic. `lookup` queries the updated net, and `phrases` holds the shared wording.
"""
