"""A Pygments lexer for rule files, for Jupyter and documentation tools."""

from collections.abc import Iterator
from itertools import accumulate

from pygments import token
from pygments.lexer import Lexer
from pygments.token import _TokenType

from ruledsl.syntax.highlighting import Role, passages, words

STYLES: dict[Role, _TokenType] = {
    "keyword": token.Keyword,
    "variable": token.Name,
    "logical": token.Name.Variable,
    "action": token.Name.Function,
    "object": token.Name.Constant,
    "value": token.Name.Constant,
    "number": token.Number,
    "path": token.String,
    "operator": token.Operator,
    "punctuation": token.Punctuation,
    "comment": token.Comment.Single,
    "error": token.Error,
}


def classify(text: str) -> Iterator[tuple[int, int, _TokenType]]:
    """The start, end and Pygments class of each token, from the parser's own lexer."""
    line_starts = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    for block in passages(text):
        offset = line_starts[block.line - 1]
        for role, found in words(block):
            yield offset + found.start, offset + found.end, STYLES[role]


class RulesLexer(Lexer):
    """For `.rules` files."""

    name = "ruledsl"
    aliases = ("ruledsl", "rules")
    filenames = ("*.rules",)
    mimetypes = ("text/x-ruledsl",)

    def get_tokens_unprocessed(self, text: str) -> Iterator[tuple[int, _TokenType, str]]:
        done = 0
        for start, end, style in classify(text):
            if done < start:
                yield done, token.Whitespace, text[done:start]
            yield start, style, text[start:end]
            done = end
        if done < len(text):
            yield done, token.Whitespace, text[done:]
