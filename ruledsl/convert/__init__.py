"""Other formats, in and out: BIF, PPDDL, two-slice networks and drawings."""
