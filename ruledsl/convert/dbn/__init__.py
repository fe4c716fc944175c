"""The two-slice network that action rules are equivalent to."""
