"""Consultations: the most informative questions about a goal, until no answer could change it.

`consultation` is the dialogue, which adds to a working `memory`. `relevance` finds what may be
asked, and `value_of_information` chooses among the `questions`.
"""
