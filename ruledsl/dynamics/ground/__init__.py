"""Instances that may apply in any of some states, found by one pass of the matcher."""
