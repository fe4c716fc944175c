"""Consultations: the most informative questions about a goal, until no answer could change it.

`consultation` is the dialogue about a `situation`. `relevance` finds what may be asked, and
`value_of_information` chooses among the `questions`.
"""
