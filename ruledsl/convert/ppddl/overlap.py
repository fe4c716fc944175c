"""Whether two rules of an export may apply in one step."""

from itertools import combinations

from ruledsl.convert.ppddl import formulas
from ruledsl.convert.ppddl.encoding import Encoding
from ruledsl.convert.ppddl.formulas import ALWAYS, NEVER, Formula, all_of, conjuncts, equal
from ruledsl.program.logic import implies
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import ActionRule, Atom, Literal

_OPPOSITES = {"=": "!=", "!=": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}


def exclusive(rule: ActionRule, other: ActionRule) -> bool:
    """Whether constants alone show that the two never apply together."""
    return any(
        implies(own, Literal(theirs.atom, _OPPOSITES[theirs.op], theirs.value))
        for theirs in other.conditions
        if isinstance(theirs, Literal) and not formulas.free(theirs)
        for own in rule.conditions
    )


def possible(condition: Formula, encoding: Encoding) -> bool:
    """False only where the condition plainly cannot hold. A variable has one value."""
    while True:
        _, condition = formulas.solve(formulas.free(condition), condition)
        condition = formulas.tidy(condition)
        values = [
            part
            for part in conjuncts(condition)
            if isinstance(part, Literal)
            and part.value == TRUE
            and part.atom.name in encoding.program.signatures
            and encoding.valued(part.atom.name)
        ]
        same = all_of(
            equal(one.atom.args[-1], other.atom.args[-1])
            for one, other in combinations(values, 2)
            if variable_of(one) == variable_of(other)
        )
        if same == ALWAYS:
            return condition != NEVER
        condition = all_of([condition, same])


def variable_of(literal: Literal) -> Atom:
    """The variable to which an encoded literal gives a value."""
    return Atom(literal.atom.name, literal.atom.args[:-1])
