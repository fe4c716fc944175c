"""The Python interface, through which the command line and the REPL work.

knowledge    `KnowledgeBase`; `loading` and `learn` make one, and `draft` edits it
infer        one case; `decisions` is the same for each row of a table
acting       actions and observations, and the states that they lead to
policy       the result of `plan`
fit, score, lint, listing, match, formats, drawing
             the methods of about those names
arguments    checks of the options; `data_kinds` and `letter_case` fit data to a program
"""
