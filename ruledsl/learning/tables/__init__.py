"""Belief rules from tables. Start at `learner`, which runs one of three searches.

- All use `columns` (what each column is), `conditions` and `writing`.
- `itrule` finds the top K rules by J-measure, through `branch_and_bound` and `counting`.
- `predictive` finds a small rule set for one target. `selection` minimises the description length
  of `mdl` over rules that `beam` proposes, and `rates` estimates their probabilities.
- `scorecard` finds rules whose evidence adds up. `stepwise` selects an `ensemble` from rules that
  `newton_gain` proposes, on a `quadratic` model of the `penalised_loss`; `logistic` fits weights.
- Those two search a `training` set, drawn by row `weights`, with `value_sets` among its conditions.
- `fitting`, `scoring` and `validation` run given rules in the interpreter, through `coverage`.
"""
