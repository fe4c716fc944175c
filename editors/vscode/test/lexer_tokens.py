"""Prints, as JSON, the examples and the manual's rules with the tokens that the lexer finds."""

import json
import re
from pathlib import Path

from ruledsl.syntax.highlighting import passages, words

ROOT = Path(__file__).parents[3]
SCOPES = {
    "keyword": "keyword.control",
    "operator": "keyword.operator",
    "number": "constant.numeric",
    "punctuation": "punctuation",
    "comment": "comment",
}


def tokens(text):
    """Each token's line from 0, its start and end in UTF-16 units, and its TextMate scope."""
    for block in passages(text):
        for role, token in words(block):
            scope = "string" if token.type == "STRING" else SCOPES.get(role, "variable")
            scope = "keyword.operator" if token.type == "STAR" else scope
            *above, before = block.text[: token.start].split("\n")
            start, length = (len(t.encode("utf-16-le")) // 2 for t in (before, token.text))
            yield block.line - 1 + len(above), start, start + length, scope


texts = {path.name: path.read_text("utf-8") for path in ROOT.glob("examples/**/*.rules")}
for page in ROOT.glob("docs/*.md"):
    blocks = re.findall(r"(?ms)^```rules[^\n]*\n(.*?)^```", page.read_text("utf-8"))
    texts[page.name] = "".join(blocks)
print(json.dumps([{"name": n, "text": t, "tokens": list(tokens(t))} for n, t in texts.items()]))
