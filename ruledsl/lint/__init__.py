"""The linter: static checks for mistakes that would silently give a wrong answer.

runner        `run`: runs the checks, and applies suppressions and safe fixes
checks/       the checks, and their table
context       the indexes of a program that the checks share
findings      what a check returns
pairs         comparing two rules: overriding, subsumption and overlap
variants      grouping statements that are equal up to renaming
suppressions  `# ruledsl: ignore[name]` comments
reports       JSON, SARIF and GitHub output
"""
