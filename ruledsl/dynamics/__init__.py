"""Action rules: one step, and the predictions, samples and likelihoods built on it.

`core.step` decides which instances remain, in any `core.logic`: bits for a batch of sampled or
logged worlds, or decision diagrams for an exact distribution. The modules here are the ways in.
"""
