"""Data structures and algorithms that know nothing of rules.

`keys`, `hash_table`, `ragged`, `graphs`, `bitsets`, `sampling` and `lines` work on NumPy arrays.
`kernels` compiles loops with numba, and `tiered` decides when. `digraph`, `canonical` and
`set_trie` are plain Python, which `lint` needs.
"""
