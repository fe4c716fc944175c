"""What the command line, the REPL and the language server share.

`options` declares click options, `output` prints results, `status` shows progress,
`dialogue` runs a consultation, and `completion` suggests the next word of a statement.
"""
