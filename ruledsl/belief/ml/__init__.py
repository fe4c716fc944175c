"""Maximum-likelihood (ML) updating: from a ground net to an interval for each value.

`updating` is the way in. `compiled` holds the arrays that it reads, `schedule` orders the
variables, and `propagation` settles them. `intervals` combines each one's terms, and `corrections`
lessens the overridden terms. `monotone` is a shortcut for recursive or deep rules that all agree.
`checks` finds the contradictions and the evidence that is ignored.
"""
