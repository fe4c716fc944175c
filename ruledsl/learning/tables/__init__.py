"""Belief rules from tables. Start at `learner`, which runs one of three searches.

- `top_rules` finds the best K rules by J-measure, `rule_sets` a few that decide one target, and
  `scorecards` rules whose evidence adds up.
- All use `columns` (what each column is), `conditions`, `counting` and `writing`.
- Rule sets and scorecards are chosen on a `training` set, drawn by row `weights`, with `value_sets`
  among its conditions.
- `fitting`, `scoring` and `validation` judge given rules, through `coverage`.
"""
