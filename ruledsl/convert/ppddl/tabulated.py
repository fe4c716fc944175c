"""An action written state by state, from the step itself.

PPDDL cannot say that one of several drawn values wins. Where no variable has arguments, it can
still list what happens in each state.
"""

from __future__ import annotations

from collections.abc import Iterator
from fractions import Fraction
from itertools import product

from ruledsl.convert.dbn.slices import Group, Slices
from ruledsl.convert.ppddl.effects import Chance, Effect, Together, When
from ruledsl.convert.ppddl.encoding import Encoding
from ruledsl.convert.ppddl.formulas import Formula, all_of
from ruledsl.syntax import printer
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Literal


def can_tabulate(encoding: Encoding, action: str) -> bool:
    program = encoding.program
    stated = (s for s in program.signatures.values() if s.name not in program.defined)
    return not program.actions[action] and not any(signature.arity for signature in stated)


def tabulated(encoding: Encoding, action: str) -> Effect:
    slices = Slices(encoding.program, printer.name(action))
    return Together(tuple(row for group in slices.groups for row in _rows(encoding, slices, group)))


def _rows(encoding: Encoding, slices: Slices, group: Group) -> Iterator[Effect]:
    atoms = [moment.atom for moment in group.read]
    lacking = {atom: (None,) * encoding.valued(atom.name) for atom in atoms}
    before = {atom: tuple(dict.fromkeys([*slices.values(atom), *lacking[atom]])) for atom in atoms}
    limits = encoding.program.limits
    if slices.rows(group) > limits.cases:
        what = f"rules tie on {group.written[0]}, and it depends on too many states to list"
        raise limits.refusal("cases", what, group.span, "make their conditions exclude each other")

    def has(atom: Atom, value: Constant) -> Literal:
        return encoding.stated(Literal(atom, "=", value))

    def test(atom: Atom, value: Constant | None) -> Formula:
        if value is not None:
            return has(atom, value)
        return all_of(has(atom, other).negated() for other in before[atom] if other is not None)

    def change(atom: Atom, old: Constant | None, new: Constant | None) -> Iterator[Literal]:
        if new is not None and new != old:
            if old is not None and encoding.valued(atom.name):
                yield has(atom, old).negated()
            yield has(atom, new)

    joints = slices.outcomes(group, list(before.values()))
    for row, outcomes in zip(product(*before.values()), joints, strict=True):
        state = dict(zip(atoms, row, strict=True))
        branches = []
        for values, chance in outcomes.items():
            pairs = zip(group.written, values, strict=True)
            effects = tuple(e for atom, new in pairs for e in change(atom, state[atom], new))
            branches.append((Fraction(chance), Together(effects)))
        yield When(all_of(map(test, atoms, row)), Chance(tuple(branches)))
