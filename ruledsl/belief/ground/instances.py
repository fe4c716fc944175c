"""The instances of all the rules, as ground literals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple, cast

import numpy as np

from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.atoms import Atoms
from ruledsl.belief.ground.cells import Literals
from ruledsl.belief.ground.ground_rules import EQUAL, OPS
from ruledsl.belief.ground.grounding import Grounding
from ruledsl.belief.ground.rulebook import Plan, Rulebook
from ruledsl.belief.ground.sources import Arguments, Evidence
from ruledsl.match.constants import FALSE_ID
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.query import WORLD, Bindings
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import Atom, Literal, Var

_HEAD = "#head"


class Block(NamedTuple):
    """The instances of one rule with logical variables, numbered from `start`."""

    plan: Plan
    start: int
    bindings: Bindings
    heads: Ids
    """Each conclusion's row in the relation of its name."""
    literals: list[Literal]
    """The conditions that are on variables of the net."""


class Instances:
    """First come the rows of the ground rules' table, and then the blocks."""

    def __init__(self, book: Rulebook, grounding: Grounding, folded: Collection[str]) -> None:
        self.book, self.folded = book, folded
        found: dict[int, list[dict[str, Ids]]] = defaultdict(list)
        for plan, bindings, heads in grounding.matches():
            own = {variable.name: bindings[variable] for variable in plan.rule.variables}
            found[plan.number].append({**own, _HEAD: heads})
        self.count = len(book.ground.numbers)
        self.blocks: dict[int, Block] = {}
        for plan in book.plans:
            if parts := found.pop(plan.number, None):
                columns = {name: joined([part[name] for part in parts]) for name in parts[0]}
                heads = columns.pop(_HEAD)
                bindings = Bindings(columns, len(heads), book.constants)
                literals = [one for one in plan.literals if one.atom.name not in folded]
                self.blocks[plan.number] = Block(plan, self.count, bindings, heads, literals)
                self.count += len(heads)
        own_rules = (np.full(len(b.heads), n, np.int32) for n, b in self.blocks.items())
        self.rule: Ids = joined([book.ground.numbers, *own_rules])

    def of_rule(self, number: int) -> tuple[int, Bindings] | None:
        """The rule's first instance and its bindings, if it has any."""
        if block := self.blocks.get(number):
            return block.start, block.bindings
        start, bindings = self.book.ground.of_rule(number)
        return (start, bindings) if bindings.size else None

    def substitution(self, instance: int) -> dict[Var, Constant]:
        number = int(self.rule[instance])
        if block := self.blocks.get(number):
            return block.bindings.substitution(instance - block.start)
        variables = self.book.program.belief_rules[number].variables
        return dict(zip(variables, self.book.ground.bindings[instance], strict=True))


def ground_literals(book: Rulebook, evidence: Evidence, atoms: Atoms) -> tuple[Literals, Literals]:
    """The ground rules' conclusions and conditions. One that nothing reaches reads NEVER."""
    places = book.places.copy()
    for name, numbers in book.related.items():
        arguments = evidence.relation(name, numbers)
        places[list(numbers.values())] = atoms.variables(name, arguments.columns, len(numbers))

    def literals(numbers: Ids, ops: Ids, values: Ids) -> Literals:
        variables = places[numbers]
        missing = variables < 0
        ops, values = np.where(missing, EQUAL, ops), np.where(missing, FALSE_ID, values)
        return Literals(variables.clip(0), ops, values)

    return literals(*book.ground.conclusions), literals(*book.ground.conditions)


def block_literals(block: Block, atoms: Atoms, evidence: Evidence) -> list[Literals]:
    """A block's conclusions, then each of its conditions."""
    bindings, conclusion = block.bindings, block.plan.rule.conclusion
    found: list[Literals] = []
    for literal in (conclusion, *block.literals):
        name = literal.atom.name
        if found:
            variables = atoms.variables(name, bindings.of(literal.atom.args), bindings.size)
        else:
            variables = block.heads + np.int32(atoms.offsets[name])
        if isinstance(literal.value, Var):
            values = bindings[literal.value]
        else:
            values = np.broadcast_to(np.int32(atoms.constants.id(literal.value)), bindings.size)
        plain = evidence.program.signatures[name].yes_no and not isinstance(literal.value, Var)
        ops = np.broadcast_to(np.int8(OPS.index(literal.op)), bindings.size)
        found.append(Literals(variables, None if plain else ops, values))
    return found


def failing(book: Rulebook, matcher: Matcher, world: Worlds) -> Mask:
    """The ground rules with a condition on a defined atom that does not hold."""
    failed = np.zeros(len(book.ground.numbers), np.bool_)
    alike: dict[tuple[str, str], list[Literal]] = defaultdict(list)
    for literal in book.ground.defined:
        alike[literal.atom.name, literal.op].append(literal)
    for (name, op), literals in alike.items():
        variables = [Var(f"t{place}") for place in range(len(literals[0].terms))]
        rows = [cast(Arguments, literal.terms) for literal in literals]
        columns = zip(variables, zip(*rows, strict=True), strict=True)
        seed = {variable.name: matcher.constants.ids(column) for variable, column in columns}
        seed |= {WORLD: np.zeros(len(rows), np.int32), "#row": np.arange(len(rows))}
        test = Literal(Atom(name, tuple(variables[:-1])), op, variables[-1])
        pattern = matcher.pattern([test], given=variables)
        held = pattern.match(world, seed=Bindings(seed, len(rows), matcher.constants))
        for row in set(range(len(rows))) - set(held.columns["#row"].tolist()):
            failed[book.ground.defined[literals[row]]] = True
    return failed
