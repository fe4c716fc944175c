"""Rule sets that predict one column. Start at `predictive`.

`selection` minimises the description length of `mdl` over rules that `beam` proposes, and `rates`
estimates their probabilities.
"""
