"""Explanations: `timeline` of what each step did to a variable, and `why_not` for idle rules."""
