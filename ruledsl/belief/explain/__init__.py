"""Why and why-not explanations of a belief.

`proposition` is the entry point, `tree` builds the proof tree, and `fired` lists the rules that
fired. `ml`, `combining` and `bayes` show the arithmetic, and `trails` finds how evidence reaches a
belief. `lookup` queries the updated net, and `phrases` holds the shared wording.
"""
