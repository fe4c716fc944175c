"""Action rules: one step, and the predictions, samples and likelihoods built on it.

`symbols`, `rules`, `initial` and `model` compile a program into arrays, and `cache` keeps the rules
while the facts change. `step` gives the meaning of a step, once, over bits or decision diagrams,
and `draws` the marginals of its outcomes. `grounding` builds a `circuit` that runs the step in any
of a set of states, and `memo` keeps a small world's circuits from one prediction to the next.

`predict` lists the passes of a prediction. It moves a `distribution` forward by `exact`, or runs
`sample`. `likelihood` scores a logged trace, `explain` says why a variable changed or did not, and
`state_space` offers states and their successors to a search. `sensors` has what belief rules
conclude in a state, and `beliefs` their mean over the states.
"""
