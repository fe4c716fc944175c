"""Inference for each row of a table.

`columns` reads the table as evidence, `rows` solves it, and `decisions` holds the results.
"""
