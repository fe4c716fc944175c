"""ProbLog import.

terms           parses the text
builtins        the built-in functions and relations
modes           the goals whose meaning depends on Prolog's order
clauses         the normal form, without function symbols or nested goals
tabling         the instances that the queries and the evidence use
specialisation  replaces by those instances what rules cannot say in general
checks          refuses the programs that rules would answer otherwise
importer        writes the rules
"""
