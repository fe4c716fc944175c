"""The Python interface, through which the command line and the REPL work.

`knowledge` has `KnowledgeBase`, and `learn` makes one from data. Its methods delegate to the
engines, or to `draft` (editing), `browse` (listing and matching), `acting` (predicted states),
`inferring` (queries), `deciding` and `letter_case` (tables), `fit`, `lint`, `formats` and
`drawing`. `usage` checks options.
"""
