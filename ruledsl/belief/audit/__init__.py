"""The audit: belief rules beside a table that is taken as their joint distribution."""
