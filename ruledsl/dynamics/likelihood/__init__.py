"""Logged steps: matching them in batches, their likelihood, and hidden items."""
