"""Belief rules: the ground net, ML updating, exact updating and explanations."""
