"""Checks for slips and silently wrong answers. `checks.CHECKS` lists them; `runner` runs them."""
