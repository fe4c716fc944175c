"""Mending a log's frames: object identity, and errors of observation."""
