"""Forward sampling.

`sampler` steps a batch of worlds. On it are built `rejection` (estimated predictions), `simulation`
(traces) and `episode` (one world, for reinforcement learning).
"""
