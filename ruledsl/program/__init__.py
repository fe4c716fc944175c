"""Statements to a checked program: includes, signatures, load errors and rule specificity."""
