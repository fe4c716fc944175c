"""Beliefs after steps: their `means` over the states, an `explanation` of one, and the `situation`
that a consultation starts from.
"""
