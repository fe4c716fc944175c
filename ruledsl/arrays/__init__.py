"""Data structures and algorithms that know nothing of rules.

`keys`, `ragged`, `graphs`, `bitsets` and `sampling` work on NumPy arrays, and `kernels` compiles
loops with numba. `digraph` and `canonical` are plain Python, so that `lint` can use them.
"""
