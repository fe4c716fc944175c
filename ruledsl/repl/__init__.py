"""The REPL.

`loop` reads inputs and dispatches them through `table`, which lists the commands. Their handlers
are in `questions`, `steps`, `edits`, `files` and `data`, and act on a `session`. `terminal` (with
`assist`), `transcript` and `jupyter` are the front ends.
"""
