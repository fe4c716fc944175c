"""How results are shown.

A `result` lists its `parts`, which `text`, `html` and `frames` render. `colours` paints text for a
terminal, and `plots` draws curves.
"""
