"""Belief rules from tables."""
