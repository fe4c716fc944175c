"""A dict of variables and their values, as the texts of literals."""

import re
from collections.abc import Iterator
from typing import Any

from ruledsl.syntax import printer
from ruledsl.syntax.constants import constant

_ATOM = re.compile(r"[^\s(]+\(.+\)")  # `Color(a)`, but not `fee (USD)`
_NO_VALUE = ("None", "nan", "NaT", "<NA>")


def as_texts(state: Any) -> Any:
    """The literals of a dict or of a pandas row. Anything else is returned as it is."""
    is_numbered = hasattr(state, "iloc") and not all(isinstance(key, str) for key in state.index)
    return list(_literals(state)) if hasattr(state, "items") and not is_numbered else state


def _literals(assignment: Any) -> Iterator[str]:
    """`{"Lit": False, "Color(a)": "red"}` gives `~Lit` and `Color(a) = red`.

    None, NaN and an empty text state nothing. A list or a dict as a value raises ValueError.
    """
    for name, value in assignment.items():
        if hasattr(value, "__len__") and not isinstance(value, str):
            raise ValueError(f"the value of {name} is not a text, a number, true or false")
        key = str(name)
        atom = key if _ATOM.fullmatch(key) else printer.name(key)
        text = value if isinstance(value, str) else str(value).removesuffix(" 00:00:00")
        if text in ("True", "False"):
            yield atom if text == "True" else f"~{atom}"
        elif text and (isinstance(value, str) or text not in _NO_VALUE):
            yield f"{atom} = {printer.quote(text) if isinstance(constant(text), str) else text}"
