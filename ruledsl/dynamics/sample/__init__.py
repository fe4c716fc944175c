"""Stepping batches of sampled worlds, and choosing their actions."""
