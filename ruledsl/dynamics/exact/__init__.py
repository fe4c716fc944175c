"""Exact prediction on decision diagrams.

`mdd` has the diagrams, and `logic` lets the step run on them. `outcomes` adds a step's random
draws. `factored` is a distribution over states, which `tabulation` turns into tables and
`filtering` moves through actions and observations. `listing` prints its states, and `transitions`
gives an action's transition tables. `sensing` lists the states that belief rules read.
"""
