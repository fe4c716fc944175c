"""One case's answer: the `listing` of its propositions, their `printing`, and the `beliefs`."""
