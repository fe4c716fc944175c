"""Exact distributions over states, as decision diagrams and tables of joint values."""
