"""From rules and facts to the ground net: variables, instances and sources."""
