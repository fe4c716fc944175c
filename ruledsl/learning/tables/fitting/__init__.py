"""Fitting given rules' probabilities to a table. Start at `fit`.

- `conditional` fits one variable's rules, under the `tying` of their parameters. Where `likeliest`
  rules overlap, `rprop` climbs the likelihood that `likeliest` gives in closed form.
- For blank cells and hidden variables, `em` is the expectation step.
  `divorcing` first splits each noisy-OR that has many hidden causes.
"""
