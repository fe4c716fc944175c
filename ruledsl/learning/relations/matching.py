"""The instances of given belief rules in a set of facts, each with what became of its conclusion.

The data are one closed world. An `unchained` name is judged on new facts instead: on those of the
data if the program has facts of its own, and otherwise by cross-validation.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import distinct, fingerprint, group
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import EMPTY, Ids, Mask
from ruledsl.belief.ground.rulebook import join_overrides
from ruledsl.diagnostics import Diagnostic, RuleError, Span
from ruledsl.learning.relations.facts import StatedFacts, negatives_suffice, require_same_shape
from ruledsl.match.constants import FALSE_ID, TRUE_ID, Constants
from ruledsl.match.patterns import Worlds
from ruledsl.match.query import Bindings
from ruledsl.match.relation import Relation, concatenate
from ruledsl.program.model import Program
from ruledsl.program.specificity import overrides
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.tree import BeliefRule, Condition, Literal, guards_of, reads

_FOLDS = 10


@frozen(eq=False)
class MatchedRules:
    """The rules that conclude one name, and their instances on atoms whose value is known."""

    name: str
    numbers: Sequence[int]
    """The rules' places in the program."""
    rules: Sequence[BeliefRule]
    constants: Constants
    rule: Ids
    """Each instance's rule. `atom`, `value` and `overridden` are by instance too."""
    atom: Ids
    value: Ids
    overridden: Mask
    outcomes: Ids
    """Each atom's value."""
    stated: Ids
    """The values of all the facts that are judged, concluded or not."""
    population: int
    """The atoms whose value is known. Beyond the stated ones, they are false."""
    incomplete: bool
    """Whether facts that are missing at random may be among the false atoms."""

    def right(self, outcomes: Ids) -> Mask:
        """Whether each instance's conclusion holds, given a value for each instance."""
        holds = np.zeros(len(self.rule), np.bool_)
        for op in {rule.conclusion.op for rule in self.rules}:
            using = np.array([rule.conclusion.op == op for rule in self.rules])[self.rule]
            holds[using] = self.constants.test(outcomes[using], op, self.value[using])
        return holds

    def firsts(self, among: Mask | bool = True) -> Ids:
        """Among these instances, one for each rule and conclusion."""
        places = np.broadcast_to(among, len(self.rule)).nonzero()[0]
        firsts: Ids = places[group([c[places] for c in (self.rule, self.atom, self.value)])[0]]
        return firsts


def match_rules(
    program: Program, data: Program, path: str, notes: list[Diagnostic]
) -> Iterator[MatchedRules]:
    """The rules of each name that the data speak of. The others are added to `notes`."""
    require_same_shape(program, data)
    constants = Constants()
    given, new = StatedFacts(program, constants), StatedFacts(data, constants)
    about: dict[str, list[int]] = defaultdict(list)
    for number, rule in enumerate(program.belief_rules):
        about[rule.conclusion.atom.name].append(number)
    names = [name for name in about if name in new.true and program.signatures[name].arity]
    if not names:
        message = "these facts speak of no name with arguments that a belief rule concludes"
        hint = "facts are a .rules file, or a table of subject, relation and object"
        raise RuleError(Diagnostic("no-facts", message, Span.at(path), hint))
    for name in (name for name in about if name not in names):
        message = f"the data have no facts with arguments on {name}, so its rules are left out"
        span = program.belief_rules[about[name][0]].span
        notes.append(Diagnostic("no-facts", message, span, severity="warning"))
    matching = _FactMatching(given, new)
    return (matching.matched(name, about[name]) for name in names)


class _FactMatching:
    def __init__(self, given: StatedFacts, new: StatedFacts) -> None:
        self.given, self.new, self.program = given, new, given.program
        self.objects = distinct(joined([given.objects, new.objects]))
        unchained = self.program.unchained & self.program.concluded & new.true.keys()
        held_out = not unchained.isdisjoint(given.true) and any(
            given.without(name, new.true[name]).size for name in unchained
        )
        self.held_out = unchained if held_out else frozenset()
        self.relations: dict[str, Relation] = {}
        """What conditions read. `~name` has the facts that are stated to be false."""
        for name in {*given.true, *new.true}:
            sources = [given] if name in self.held_out else [given, new]
            for key, sides in (
                (name, [s.true for s in sources]),
                (f"~{name}", [s.false for s in sources]),
            ):
                if parts := [side[name] for side in sides if name in side and side[name].size]:
                    self.relations[key] = concatenate(parts).distinct()

    def matched(self, name: str, numbers: Sequence[int]) -> MatchedRules:
        program, given = self.program, self.given
        signature, rules = program.signatures[name], [program.belief_rules[n] for n in numbers]
        arity, held_out = signature.arity, name in self.held_out
        facts, labelled = self._judged(name)
        hidden = name in program.unchained and not held_out
        read = {one.atom.name for rule in rules for one in reads(rule.conditions)} | program.types
        folds = _FOLDS if hidden and name in read | given.matcher.reads(read) else 1
        overriding = (
            [] if program.combine.get(name) == "causes" else overrides(rules, program.signatures)
        )
        parts = []
        for fold in range(folds):
            relations = dict(self.relations)
            for key in {name, f"~{name}"} & relations.keys() if folds > 1 else ():
                rows = relations[key]
                relations[key] = rows.take(_fold_of(rows.columns[:arity], folds) != fold)
            worlds = given.matcher.derive(Worlds(1, relations, Relation((self.objects,))), read)
            blocks, heads, start = {}, [], 0
            for place, rule in enumerate(rules):
                bindings = self._bindings(rule, worlds)
                head = Relation(bindings.of(rule.conclusion.terms))
                judged = _fold_of(head.columns[:arity], folds) == fold
                if labelled:
                    judged &= facts.find(head.columns[:arity]) >= 0
                elif held_out:
                    judged &= ~given.states(name, head)
                head = head.take(judged)
                blocks[place], start = (start, bindings.take(judged)), start + head.size
                heads.append(Relation((np.full(head.size, place, np.int32), *head.columns)))
            local = evolve(program, belief_rules=tuple(rules))
            overridden = np.zeros(start, np.bool_)
            overridden[join_overrides(local, overriding, blocks.get, given.constants)[1]] = True
            parts.append(Relation((*concatenate(heads).columns, overridden)))
        rule_of, *arguments, value, overridden = concatenate(parts).columns
        first, atom = group(arguments)
        values = np.append(facts.columns[-1], FALSE_ID)
        return MatchedRules(
            name,
            numbers,
            rules,
            given.constants,
            rule_of,
            atom,
            value,
            overridden,
            outcomes=values[facts.find([column[first] for column in arguments])],
            stated=facts.columns[-1],
            population=facts.size if labelled else max(len(self.objects) ** arity, len(first)),
            incomplete=hidden and not labelled,
        )

    def _judged(self, name: str) -> tuple[Relation, bool]:
        """The facts that judge a name's rules, with their values, and whether only they do."""
        if name in self.held_out:
            sides = (side[name] for side in (self.new.true, self.new.false) if name in side)
            true, *rest = (self.given.without(name, rows) for rows in sides)
        else:
            true = self.relations.get(name, self.new.true[name])
            rest = [self.relations.get(f"~{name}", true.take(EMPTY))]
        if name not in self.new.false:
            return true, True
        valued = (
            Relation((*rows.columns, np.full(rows.size, value, np.int32)))
            for rows, value in ((true, TRUE_ID), (rest[0], FALSE_ID))
        )
        return concatenate(list(valued)), negatives_suffice(true.size, rest[0].size)

    def _bindings(self, rule: BeliefRule, worlds: Worlds) -> Bindings:
        conditions = [*map(self._as_stated, rule.conditions), *guards_of(rule)]
        return self.given.matcher.pattern(conditions, rule.variables, span=rule.span).match(worlds)

    def _as_stated(self, condition: Condition) -> Condition:
        """Where negative facts are stated, `~A` needs one, unless A is false without a cause."""
        if isinstance(condition, Literal) and (condition.op, condition.value) == ("=", FALSE):
            name = condition.atom.name
            if f"~{name}" in self.relations and self.program.combine.get(name) != "causes":
                return Literal(evolve(condition.atom, name=f"~{name}"))
        return condition


def _fold_of(arguments: Sequence[Ids], folds: int) -> Ids:
    return fingerprint(*arguments) % np.uint64(folds)
