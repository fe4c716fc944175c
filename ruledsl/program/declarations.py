"""Collects and checks the lines that speak of names: `combine`, `observable` and the like."""

from collections.abc import Iterable, Iterator

from ruledsl.diagnostics import NOWHERE, Diagnostic
from ruledsl.program.model import Program
from ruledsl.program.signatures import arity_clash, unknown
from ruledsl.syntax.tree import Combine, Observable, Unchained, Way


def ways(lines: Iterable[Combine], faults: list[Diagnostic]) -> dict[str, Way]:
    first: dict[str, Combine] = {}
    for line in lines:
        for atom in line.names:
            if (earlier := first.setdefault(atom.name, line)).way != line.way:
                message = f"{atom} is already combined as {earlier.way}"
                related = ((earlier.span, "in this line"),)
                faults.append(
                    Diagnostic("redeclared", message, atom.span, "keep one way", related=related)
                )
    return {name: line.way for name, line in first.items()}


def questions(lines: Iterable[Observable]) -> dict[str, str]:
    by_name: dict[str, str] = {}
    for line in lines:
        for atom, words in zip(line.names, line.questions, strict=True):
            by_name[atom.name] = by_name.get(atom.name) or words
    return by_name


def valued_causes(program: Program) -> Iterator[Diagnostic]:
    """A fault for each variable that combines causes but is not yes/no."""
    for line in program.statements:
        for atom in line.names if isinstance(line, Combine) and line.way == "causes" else ():
            known = program.signatures.get(atom.name)
            if known and atom.name in program.combine and not known.yes_no:
                message = f"{atom} has values, but only a yes/no variable can combine causes"
                hint = f"write combine {atom}: evidence, or make each value a yes/no variable"
                related = ((known.span, "here it has a value"),)
                yield Diagnostic("not-yes-no", message, atom.span, hint, related=related)


def unknown_names(program: Program) -> Iterator[Diagnostic]:
    """A fault for each variable or action that only such a line, or a reward, names."""
    for line in program.statements:
        if isinstance(line, Combine | Unchained | Observable):
            for atom in line.names:
                if atom.name not in program.signatures:
                    yield unknown("variable", atom.name, atom.span, program.signatures)
    for action in (reward.action for reward in program.rewards if reward.action):
        if (arity := program.actions.get(action.name)) is None:
            yield unknown("action", action.name, action.span, program.actions)
        elif arity != len(action.args):
            yield arity_clash(action.name, len(action.args), action.span, arity, NOWHERE)
