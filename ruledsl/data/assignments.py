"""A dict of variables and their values, as the texts of literals."""

import re
from collections.abc import Container, Iterator
from typing import Any

from ruledsl.data.cells import truth
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE, constant

_ATOM = re.compile(r"[^\s(]+\(.+\)")  # `Color(a)`, but not `fee (USD)`
_NO_VALUE = ("None", "nan", "NaT", "<NA>")


def as_texts(state: Any, yes_no: Container[str] = ()) -> Any:
    """The literals of a dict or of a pandas row. Anything else is returned as it is.

    The value of a name in `yes_no` may be spelt as a table's cell is.
    """
    is_numbered = hasattr(state, "iloc") and not all(isinstance(key, str) for key in state.index)
    return list(_literals(state, yes_no)) if hasattr(state, "items") and not is_numbered else state


def _literals(assignment: Any, yes_no: Container[str]) -> Iterator[str]:
    """`{"Lit": False, "Color(a)": "red"}` gives `~Lit` and `Color(a) = red`.

    None, NaN and an empty text state nothing. A list or a dict as a value raises ValueError.
    """
    for name, value in assignment.items():
        if hasattr(value, "__len__") and not isinstance(value, str):
            raise ValueError(f"the value of {name} is not a text, a number, true or false")
        key = str(name)
        atom = key if _ATOM.fullmatch(key) else printer.name(key)
        text = value if isinstance(value, str) else str(value).removesuffix(" 00:00:00")
        is_yes_no = text in ("True", "False") or key in yes_no or key.partition("(")[0] in yes_no
        if is_yes_no and (meant := truth(constant(text))):
            yield atom if meant == TRUE else f"~{atom}"
        elif text and (isinstance(value, str) or text not in _NO_VALUE):
            yield f"{atom} = {printer.quote(text) if isinstance(constant(text), str) else text}"
