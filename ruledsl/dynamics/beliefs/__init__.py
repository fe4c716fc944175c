"""Beliefs after steps: their `means` over the states, an `explanation` of one, and the `memory`
that a consultation starts from.
"""
