"""From the rules of single effects to the statements that are written."""
