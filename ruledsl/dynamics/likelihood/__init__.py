"""The likelihood of a logged trace under action rules.

`replay` is the way in. `frames` matches the rules in the logged states, `trellis` sums over the
draws that explain a step's changes, and `hmm` sums over the items that the trace does not show.
"""
