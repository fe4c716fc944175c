"""Action rules from logged steps: learning, fitting and scoring."""
