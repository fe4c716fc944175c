"""Rules to PPDDL. Start at `writer.PpddlExport`.

`encoding` turns variables and definitions into predicates, `schemas` turns action rules into action
schemas, and `writer` prints the domain and the problem.
"""
