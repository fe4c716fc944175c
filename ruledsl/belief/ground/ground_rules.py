"""Rules that need no matching, as the rows of one table."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, cast

import numpy as np

from ruledsl.arrays.types import Ids
from ruledsl.belief.ground.sources import Arguments
from ruledsl.match.constants import Constants
from ruledsl.match.query import Bindings
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import BeliefRule, Comparison, Literal, Var, passes

Key = tuple[str, Arguments]
"""A ground atom, in a form that hashes fast."""

OPS = ("=", "!=", "<", "<=", ">", ">=")
EQUAL, UNEQUAL = 0, 1

# Matching costs as much for a rule as listing some dozens of its bindings does.
MANY_RULES = 200
_FEW_BINDINGS = 40


def few_objects(program: Program) -> tuple[Constant, ...] | None:
    """The objects, if they are few."""
    few = len(program.objects) + len(program.unnamed) <= _FEW_BINDINGS
    return (*program.objects, *sorted(program.unnamed)) if few else None


def _only_objects(program: Program) -> bool:
    """Whether no logical variable can come to stand for a value that is no object."""
    bodies = [(*rule.conditions, rule.conclusion) for rule in program.belief_rules]
    bodies += (line.conditions for lines in program.strata for line in lines)
    heads = (term for lines in program.strata for line in lines for term in line.head.args)
    values = (c.value for body in bodies for c in body if isinstance(c, Literal))
    known = set(program.objects)
    return not any(isinstance(value, Var) for value in values) and all(
        isinstance(term, Var) or term in known for term in heads
    )


class GroundRules:
    """A row for each rule without logical variables; its literals' columns are atom, op, value.

    Where rules are many and objects few, a rule with logical variables has a row for each binding.
    """

    def __init__(self, program: Program, constants: Constants) -> None:
        self._rules, self._constants = program.belief_rules, constants
        many = sum(bool(rule.variables) for rule in self._rules) >= MANY_RULES
        self.objects = few_objects(program) if many and _only_objects(program) else None
        self.left: list[int] = []
        """The rules that have no rows here."""
        self.bindings: list[Arguments] = []
        self.defined: dict[Literal, list[int]] = defaultdict(list)
        """For each condition on a defined atom, the rows that have it."""
        numbers, sizes = [], []
        conditions: list[tuple[Literal, Any]] = []
        conclusions: list[tuple[Literal, Any]] = []
        for number, rule in enumerate(self._rules):
            literals = cast(Sequence[Literal], rule.conditions)
            if not rule.variables and not program.defined:
                numbers.append(number)
                sizes.append(len(literals))
                self.bindings.append(())
                conditions += [(literal, literal.atom.args) for literal in literals]
                conclusions.append((rule.conclusion, rule.conclusion.atom.args))
                continue
            literals = [c for c in rule.conditions if isinstance(c, Literal)]
            own = [literal for literal in literals if literal.atom.name not in program.defined]
            for binding in self._bindings(number, rule):
                for literal in literals if len(own) < len(literals) else ():
                    if literal.atom.name in program.defined:
                        self.defined[literal.bind(binding)].append(len(numbers))
                numbers.append(number)
                sizes.append(len(own))
                self.bindings.append(tuple(binding.values()))
                conditions += [(literal, _arguments(literal, binding)) for literal in own]
                conclusions.append((rule.conclusion, _arguments(rule.conclusion, binding)))
        self.numbers: Ids = np.array(numbers, np.int32)
        self.sizes: Ids = np.array(sizes, np.intp)
        self.atoms: dict[Key, int] = {}
        self.conditions, self.conclusions = self._columns(conditions), self._columns(conclusions)

    def _bindings(self, number: int, rule: BeliefRule) -> Iterator[dict[Var, Any]]:
        count = len(rule.variables)
        if count and (self.objects is None or len(self.objects) ** count > _FEW_BINDINGS):
            self.left.append(number)
            return
        tests = [c for c in rule.conditions if isinstance(c, Comparison)]
        for objects in product(self.objects or (), repeat=count):
            binding = dict(zip(rule.variables, objects, strict=True))
            bound: list[Any] = [test.bind(binding) for test in tests]
            if all(passes(test.left, test.op, test.right) for test in bound):
                yield binding

    def _columns(self, literals: list[tuple[Literal, Any]]) -> tuple[Ids, Ids, Ids]:
        atoms, ops = self.atoms, {op: code for code, op in enumerate(OPS)}
        numbers = [atoms.setdefault((one.atom.name, args), len(atoms)) for one, args in literals]
        values = cast(list[Constant], [one.value for one, _ in literals])
        codes = np.array([ops[one.op] for one, _ in literals], np.int8)
        return np.array(numbers, np.int32), codes, self._constants.ids(values)

    def of_rule(self, number: int) -> tuple[int, Bindings]:
        """The rule's first row, and its rows' bindings."""
        start, stop = self.numbers.searchsorted(np.array([number, number + 1], np.int32)).tolist()
        columns = {
            variable.name: self._constants.ids(row[place] for row in self.bindings[start:stop])
            for place, variable in enumerate(self._rules[number].variables)
        }
        return start, Bindings(columns, stop - start, self._constants)


def _arguments(literal: Literal, binding: dict[Any, Any]) -> Arguments:
    return tuple([binding.get(term, term) for term in literal.atom.args])
