"""BIF export: a Bayesian network as text, with names that pyAgrum, pgmpy and bnlearn all read."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np

from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes.exact.network import ChanceNode, Network
from ruledsl.convert.names import NameMangler
from ruledsl.diagnostics import Span
from ruledsl.limits import Limits
from ruledsl.syntax import printer

_NAME = r"[A-Za-z_][A-Za-z0-9_.-]*|[0-9]+(?![eE][0-9-])[A-Za-z_][A-Za-z0-9_]*"
_VALUE = rf"{_NAME}|-?[0-9]+"
_ROW = re.compile(r"(table|default)(?=[0-9eE.-])")
"""pgmpy takes this for a keyword and a number, even inside a name such as `defaulted`."""
_KEYWORDS = (
    "network",
    "variable",
    "probability",
    "property",
    "type",
    "discrete",
    "default",
    "table",
)


def bif_text(
    network: Network, title: str, limits: Limits, origin: Span, notes: Sequence[str] = ()
) -> str:
    variables = network.variables
    for variable in variables:
        if variable.table.size > limits.entries:
            raise limits.refusal("entries", f"{variable.atom}'s table is too large", origin)
    texts = [str(v.atom) if v.atom.args else v.atom.name for v in variables]
    naming = NameMangler(_NAME, _KEYWORDS, ignore_case=True)  # as pgmpy does
    naming.prefer(texts)
    names = [naming[text] for text in texts]
    names = [naming.unused(_ROW.sub(r"\1_", name)) if _ROW.search(name) else name for name in names]
    lines = [f"network {NameMangler(_NAME, _KEYWORDS)[title]} {{", "}"]
    lines += [f"// {note}" for note in notes]
    labels = []
    for variable, name in zip(variables, names, strict=True):
        values, changed = _labels(variable)
        labels.append(values)
        if name != variable.atom.name:
            changed.insert(0, f"{name} stands for {printer.show(variable.atom)}")
        lines += [f"// {note}" for note in changed]
        listed = f"  type discrete [ {len(values)} ] {{ {', '.join(values)} }};"
        lines += [f"variable {name} {{", listed, "}"]
    for variable, name in zip(variables, names, strict=True):
        given = ", ".join(names[parent] for parent in variable.parents)
        lines.append(f"probability ( {name}{' | ' * bool(given)}{given} ) {{")
        lines += _rows(variable.table, [labels[parent] for parent in variable.parents])
        lines.append("}")
    return "\n".join(lines) + "\n"


def _labels(variable: ChanceNode) -> tuple[list[str], list[str]]:
    """The values' names, padded to the two that BIF needs, and notes on those that changed."""
    naming = NameMangler(_VALUE, _KEYWORDS)
    named = [value for value in variable.values if value is not None]
    naming.prefer(named)
    labels, notes = [naming[value] for value in named], naming.notes()
    while len(labels) < max(len(variable.values), 2):
        labels.append(naming.unused("other"))
        notes.append(f"{labels[-1]} stands for no named value")
    return labels, notes


def _rows(table: Floats, parents: list[list[str]]) -> Iterator[str]:
    table = np.pad(table, [(0, 0)] * len(parents) + [(0, int(table.shape[-1] == 1))])
    table = np.broadcast_to(table, (*map(len, parents), table.shape[-1]))
    for key, row in zip(
        product(*parents), table.reshape(-1, table.shape[-1]).tolist(), strict=True
    ):
        numbers = ", ".join(repr(float(f"{p:.12g}")) for p in row)
        yield f"  ({', '.join(key)}) {numbers};" if key else f"  table {numbers};"
