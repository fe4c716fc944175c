"""Distributions for people: whole states, notes and explanations."""
