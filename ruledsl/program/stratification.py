"""Stratification of `define` lines: the order of derivation, and recursion through negation."""

from collections import defaultdict
from collections.abc import Sequence

from ruledsl.arrays.digraph import strong_components
from ruledsl.diagnostics import Diagnostic
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Definition, Literal


def stratify(
    definitions: Sequence[Definition], faults: list[Diagnostic]
) -> tuple[tuple[Definition, ...], ...]:
    """The groups of mutually recursive definitions, each after the groups that it reads."""
    lines: dict[str, list[Definition]] = defaultdict(list)
    for definition in definitions:
        earlier = lines[definition.head.name]
        if earlier and {earlier[0].kind, definition.kind} != {"exists"}:
            message = f"{definition.head.name} has a value, so it has one line only"
            hint = "define the alternatives under another name, and use that name here"
            related = ((earlier[0].span, "its other line"),)
            faults.append(Diagnostic("redefined", message, definition.span, hint, related=related))
        earlier.append(definition)
    reads = {
        name: [c.atom.name for line in group for c in line.reads if c.atom.name in lines]
        for name, group in lines.items()
    }
    strata = []
    for names in strong_components(reads):
        strata.append(tuple(line for name in names for line in lines[name]))
        faults += _cycle_faults(strata[-1], set(names))
    return tuple(strata)


def _cycle_faults(stratum: Sequence[Definition], names: set[str]) -> list[Diagnostic]:
    faults = []
    for line in stratum:
        for literal in line.reads:
            if literal.atom.name not in names:
                continue
            if line.kind != "exists":
                message = f"{line.head.name} has a value, so it cannot depend on itself"
                hint = "define the recursive part under a name of its own"
                faults.append(Diagnostic("recursive-count", message, literal.span, hint))
            elif not isinstance(literal, Literal) or (literal.op, literal.value) != ("=", TRUE):
                message = f"{line.head.name} depends on itself through a negation or a count"
                hint = "a definition may negate only what does not depend on it"
                faults.append(Diagnostic("negative-cycle", message, literal.span, hint))
    return faults
