"""Planning domains in PDDL and PPDDL."""
