"""Action rules from logged steps: learning, fitting and scoring. `learner` orders the passes."""
