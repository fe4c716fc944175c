"""Action rules: one step, and the predictions, samples and likelihoods built on it."""
