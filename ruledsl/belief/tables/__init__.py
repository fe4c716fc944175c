"""Beliefs and decisions for each row of a table."""
