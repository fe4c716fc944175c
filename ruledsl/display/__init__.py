"""How results are shown.

A `result` lists its `parts`, which `text`, `html` and `frames` render. `plots` draws curves.
"""
