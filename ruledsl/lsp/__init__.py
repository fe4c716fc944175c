"""The language server. Only `server` and `wire` know the protocol; the rest works on spans."""
