"""The language server.

`server` answers requests from the open files in `workspace`, with `symbols`, `hover` and
`paraphrase`. Those work on spans, which `protocol` converts to and from the protocol's types.
"""
