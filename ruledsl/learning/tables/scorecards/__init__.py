"""Logistic rule ensembles. Start at `scorecard`.

`stepwise` selects an `ensemble` from rules that `newton_gain` proposes, on a `quadratic` model of
the `penalised_loss`. `centring` fixes its base rate, and `logistic` fits its weights.
"""
