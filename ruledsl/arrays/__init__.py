"""Data structures and algorithms that know nothing of rules.

`keys`, `ragged`, `graphs`, `bitsets` and `sampling` work on NumPy arrays, and `kernels` compiles
loops with numba. `digraph`, `canonical` and `set_trie` are plain Python, which `lint` needs.
"""
