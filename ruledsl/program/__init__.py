"""Semantic analysis: statements become a checked `Program`.

`build` lists the passes, and `model` is their result. `queries` checks what a user asks. `logic`
reasons about conditions, and `specificity` decides which rule overrides which.
"""
