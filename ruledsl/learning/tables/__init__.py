"""Belief rules from tables. Start at `learner`, which runs one of two searches.

- Both use `columns` (what each column is), `conditions`, `counting` (support) and `writing`.
- `itrule` finds the top K rules by J-measure, through `branch_and_bound`.
- `predictive` finds a small rule set for one target. `selection` minimises the description length
  of `mdl` over rules that `beam` proposes from a `training` set.
- `fitting`, `scoring` and `validation` run given rules in the interpreter, through `coverage`.
"""
