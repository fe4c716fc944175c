"""ML updating: from a ground net to an interval for each value."""
