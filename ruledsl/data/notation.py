"""Numbers as spreadsheets write them: `1,5`, `1.234,5`, `1 234,5` and `1,234.5`."""

import re

_NUMERAL = re.compile(r"-?[0-9][0-9.,]*(?:[eE][-+]?[0-9]+)?")
_WITH_COMMA = re.compile(
    r"-?(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:\.[0-9]{3})+)(?:,[0-9]+)?(?:[eE][-+]?[0-9]+)?"
)
_WITH_POINT = re.compile(
    r"-?(?:0|[1-9][0-9]*|[1-9][0-9]{0,2}(?:,[0-9]{3})+)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?"
)
_TYPESET = re.compile(
    r"[-\u2212]?(?:[0-9]+|[1-9][0-9]{0,2}(?:[\u00a0\u202f\u2019][0-9]{3})+)(?:[.,][0-9]+)?"
)
_FROM_TYPESET = str.maketrans("\u2212", "-", "\u00a0\u202f\u2019")
_FROM_COMMA = str.maketrans({".": None, ",": "."})
_FROM_POINT = str.maketrans({",": None})


class AmbiguousNumberError(Exception):
    """The text at `index` has a mark that may be decimal or may group thousands."""

    def __init__(self, index: int) -> None:
        super().__init__(index)
        self.index = index


def has_decimal_comma(texts: list[str]) -> bool:
    return any("," in text and _WITH_COMMA.fullmatch(text) for text in texts)


def plain_numbers(texts: list[str], separator: str, decimal_commas: bool) -> list[str]:
    """One column's texts, its numbers with a decimal point and no grouping.

    The column's own cells settle what its marks mean. Where both readings fit, as in `1,234`,
    the separator does. `decimal_commas` says whether the file has any.
    """
    joined = "".join(texts)
    if not joined.isascii():
        texts = [t.translate(_FROM_TYPESET) if _TYPESET.fullmatch(t) else t for t in texts]
    if "+" in joined and any(t.startswith("-") and _NUMERAL.fullmatch(t) for t in texts):
        # Only beside negative numbers is a plus surely a sign, and not a telephone's.
        texts = [t.removeprefix("+") if _NUMERAL.fullmatch(t[1:]) else t for t in texts]
    if "," not in joined and not (decimal_commas and "." in joined):
        return texts
    marked = {
        index: text
        for index, text in enumerate(texts)
        if ("," in text or "." in text) and _NUMERAL.fullmatch(text)
    }
    comma = separator != "," and all(map(_WITH_COMMA.fullmatch, marked.values()))
    point = all(map(_WITH_POINT.fullmatch, marked.values()))
    if not marked or not (comma or point):
        return texts
    if comma and point and not (separator == ";" and has_decimal_comma(list(marked.values()))):
        raise AmbiguousNumberError(min(marked))
    change = _FROM_COMMA if comma else _FROM_POINT
    return [text.translate(change) if i in marked else text for i, text in enumerate(texts)]
