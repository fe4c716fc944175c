"""Exact updating: Bayes' rule on the complete network that belief rules spell out."""
