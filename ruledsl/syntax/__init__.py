"""The text of the language. `parser.parse` lists the passes from text to tree.

tree, constants     the abstract syntax tree, and the values in it
lexer, lalr         text to tokens; the table-driven parser for grammar/rules.lark
parser              text to trees, one statement at a time, with the actions of `tree_builder`
interning           the shortcut by which many ground rules share their literals
errors, wellformed  messages for syntax errors; the checks that the grammar cannot express
printer, formatter  a node as text; a whole file in the standard layout
edits               changes to a file that keep its comments and layout
highlighting        the role of each token, for editors
"""
