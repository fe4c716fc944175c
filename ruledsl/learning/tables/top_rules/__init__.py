"""The top K rules by J-measure: `itrule` lists the passes, and `branch_and_bound` searches."""
