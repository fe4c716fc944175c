"""The tree of reasons under a proposition, down to the facts."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import cast

from attrs import evolve

from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.definitions import Proofs, Way
from ruledsl.belief.explain.lookup import Attempt, Lookup
from ruledsl.belief.explain.weighing import Account
from ruledsl.belief.literals import fitted, opposite, unbound
from ruledsl.belief.ml.updating import Updated
from ruledsl.display.parts import Reason
from ruledsl.program.logic import implies
from ruledsl.syntax.constants import FALSE, Constant
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    TOLERANCE,
    Atom,
    BeliefRule,
    Condition,
    Definition,
    Literal,
    Substitution,
    passes,
)

DEPTH = 5  # propositions under one another before the tree goes on from the left margin
LACKING_DEPTH = 3
NEAREST = 3
CANDIDATES = 200  # rules that are tried in the search for the nearest
PROPOSITIONS = 2000


class Tree:
    """A proposition is explained once; later it is only named."""

    def __init__(self, updated: Updated) -> None:
        self.updated, self.net, self.program = updated, updated.net, updated.net.program
        self.lookup = Lookup(updated)
        self.proofs = Proofs(self.lookup)
        self.used: set[Atom] = set()
        """The sources that the tree names."""
        self._where: dict[Literal, str] = {}
        self._deferred: deque[Literal] = deque()

    def continuations(self) -> Iterator[Reason]:
        """The trees of the propositions that lay too deep."""
        while self._deferred:
            yield evolve(self._explained(self._deferred.popleft(), 1), role="title")

    def claim(self, literal: Literal, depth: int, wanted: bool = False) -> Reason:
        """A ground literal with its belief and reasons. One that is `wanted` is a lacking one."""
        if self.lookup.is_source(literal.atom):
            return self._fact(literal)
        if (
            literal.atom.name not in self.program.defined
            and not any(self.lookup.concluding(literal.atom))
            and depth
        ):
            return Reason(self.headline(literal))
        if literal in self._where:
            note = self._where[literal]
        elif len(self._where) >= PROPOSITIONS or (wanted and depth > LACKING_DEPTH):
            note = "cut short here: explain it to go on"
        elif depth > DEPTH:
            note = self._where[literal] = "continued below"
            self._deferred.append(literal)
        else:
            return self._explained(literal, depth)
        return Reason(f"{self.headline(literal)} ({note})")

    def headline(self, literal: Literal) -> str:
        text = self.program.show(literal)
        if literal.atom.name in self.program.defined:
            return f"{text}: {'holds' if self.holds(literal) else 'does not hold'}"
        lower, upper = self.interval(literal)
        return f"{text}: {'unknown' if upper - lower == 1 else phrases.interval(lower, upper)}"

    def interval(self, literal: Literal) -> tuple[float, float]:
        return self.updated.lower_of(literal), 1 - self.updated.lower_of(opposite(literal))

    def holds(self, condition: Condition) -> bool:
        return next(self.lookup.matches([condition], {}), None) is not None

    def conditions(self, conditions: Sequence[Condition], depth: int) -> list[Reason]:
        literals = dict.fromkeys(c for c in conditions if isinstance(c, Literal))
        return [self.claim(literal, depth + 1) for literal in literals]

    def _fact(self, literal: Literal) -> Reason:
        variable = self.net.atoms.find(literal.atom)
        self.used.add(literal.atom)
        fact = phrases.evidence(self.net, variable)
        kind = "a fact" if fact.span.path else "given"
        if fact.text == self.program.show(literal):
            return evolve(fact, text=f"{fact.text}: {kind}")
        lower, upper = self.interval(literal)
        if self.net.sources.fact(variable).literals == (literal,):
            return evolve(fact, text=f"{self.headline(literal)}, {kind}")
        belief = {0: "false", 2: "true"}.get(
            cast(int, lower + upper), phrases.interval(lower, upper)
        )
        source = "the fact" if fact.span.path else "the given"
        return evolve(fact, text=f"{self.program.show(literal)}: {belief}, by {source} {fact.text}")

    def _explained(self, literal: Literal, depth: int) -> Reason:
        self._where[literal] = "see above"
        defined = literal.atom.name in self.program.defined
        children = (
            self._by_definition(literal, depth) if defined else self._by_rules(literal, depth)
        )
        return Reason(self.headline(literal), children=tuple(children))

    def _by_rules(self, literal: Literal, depth: int) -> list[Reason]:
        variable, value = self.net.atoms.find(literal.atom), cast(Constant, literal.value)
        lower, found = self.updated.lower_of(literal), []

        def grounds(instance: int) -> list[Reason]:
            rule, binding = phrases.rule_of(self.net, instance), self.net.substitution(instance)
            return self.conditions([c.bind(binding) for c in rule.conditions], depth)

        if variable > 0 and self.updated.support[self.net.concluding[variable]].any():
            if literal.op in ORDERINGS:
                values = (v for v in self.net.values(variable) if v is not None)
                terms = [
                    Literal(literal.atom, "=", v) for v in values if passes(v, literal.op, value)
                ]
                found = self.conditions([t for t in terms if self.updated.lower_of(t)], depth)
            else:
                account = Account(self.updated, variable, value, grounds)
                found = account.reasons(literal.op, whole=depth == 0 or not lower)
        if lower <= (0.5 if depth == 0 else 0):
            found += self._nearest(literal, lower, depth)
        if depth == 0 and not found:
            found.append(Reason(self._silence(literal), role="quiet"))
        return found

    def _silence(self, literal: Literal) -> str:
        if any(self.lookup.concluding(literal.atom)):
            return "no rule speaks for it"
        name, effects = literal.atom.name, (e for r in self.program.action_rules for e in r.effects)
        changed = any(effect.atom.name == name for effect in effects)
        rules = (
            "only action rules change it: name an action with --do"
            if changed
            else "no rule concludes it"
        )
        return f"no fact gives {self.program.show(literal.atom)}, and {rules}"

    def _nearest(self, literal: Literal, lower: float, depth: int) -> list[Reason]:
        """The rules that would raise a belief if they applied."""
        variable, values = self.net.atoms.find(literal.atom), self._values(literal.atom)
        own = self.net.concluding[max(variable, 0)]
        applied = {id(phrases.rule_of(self.net, i)) for i in own[self.updated.support[own] > 0]}
        offers = []
        for rule, binding in self.lookup.concluding(literal.atom):
            binding = fitted(rule.conclusion.terms, literal.terms) or binding
            said = rule.conclusion.bind(binding)
            chance = rule.probability * implies(said, literal, values)
            chance += (1 - rule.probability) * implies(opposite(said), literal, values)
            if chance > lower + TOLERANCE and id(rule) not in applied:
                offers.append((chance, rule, binding))
        offers = [offer for offer in offers if offer[0] > 0.5] or offers
        offers.sort(key=lambda offer: -offer[0])
        tried = [(r, self.lookup.attempt(r.conditions, b)) for _, r, b in offers[:CANDIDATES]]
        tried.sort(key=lambda one: len(one[1].lacking))
        found = [self._unmet(rule, attempt, depth) for rule, attempt in tried[:NEAREST]]
        if further := len(offers[NEAREST:]):
            found.append(Reason(f"and {further:,} more that do not apply", role="quiet"))
        return found

    def _values(self, atom: Atom) -> tuple[Constant, ...]:
        signature = self.program.signatures[atom.name]
        return signature.values if signature.closed else ()

    def _unmet(self, rule: BeliefRule | Definition, attempt: Attempt, depth: int) -> Reason:
        binding, closed = attempt.binding, isinstance(rule, Definition)
        children = [self._lacks(c.bind(binding), depth, closed) for c in attempt.lacking]
        note = ""
        if not children:
            bound = [condition.bind(binding) for condition in rule.conditions]
            literals = [c for c in bound if isinstance(c, Literal) and not unbound(c.terms)]
            children = self.conditions(literals, depth)
            believed = (c for c in literals if c.atom.name not in self.program.defined)
            doubt = sum(1 - self.updated.lower_of(c) for c in believed)
            note = "its conditions rest on this very belief, which may not feed on its own echo"
            if doubt >= 1 - TOLERANCE and not self.updated.state.independent:
                note = "its conditions are too doubtful together: they may never all hold"
        return phrases.statement(
            self.program, rule, binding, note, label="does not apply", children=children
        )

    def _lacks(self, condition: Condition, depth: int, closed: bool) -> Reason:
        text = self.program.show(condition)
        if free := unbound(condition.terms):
            reason = Reason(f"any {', '.join(variable.name for variable in free)} with {text}")
        elif not isinstance(condition, Literal):
            reason = Reason(text)
        elif closed:
            reason = self._in_body(condition, depth, wanted=True)
        else:
            reason = self.claim(condition, depth + 1, wanted=True)
        return evolve(reason, text=f"lacks {reason.text}", role="warning")

    def _in_body(self, literal: Literal, depth: int, wanted: bool = False) -> Reason:
        """In a definition, what is not stated is false."""
        if literal.atom.name in self.program.defined or self.lookup.is_source(literal.atom):
            return self.claim(literal, depth + 1, wanted)
        return Reason(
            f"{self.program.show(literal)}: no fact gives {self.program.show(literal.atom)}"
        )

    def _by_definition(self, literal: Literal, depth: int) -> list[Reason]:
        atom = literal.atom
        if self.program.defined[atom.name] != "exists":
            ways = list(islice(self.proofs.ways(atom), PROPOSITIONS))
            if found := phrases.some(ways, lambda way: self._way(way, depth), "that fit"):
                return found
        elif self.holds(Literal(atom)):
            if way := self.proofs.proof(atom):
                return [self._way(way, depth)]
            line, binding = next(self.proofs.ways(atom))
            note = "cut short here: the proof is too long to find"
            return [phrases.statement(self.program, line, binding, note)]
        return [
            self._unmet(line, self.lookup.attempt(line.conditions, binding, closed=True), depth)
            for line, binding in self.lookup.defining(atom)
        ]

    def _way(self, way: Way, depth: int) -> Reason:
        bound = dict.fromkeys(condition.bind(way.binding) for condition in way.line.conditions)
        children = [self._in_body(c, depth) for c in bound if isinstance(c, Literal)]
        return phrases.statement(self.program, way.line, way.binding, children=children)

    def defined_value(self, atom: Atom) -> Literal:
        """What a `count` or a `the` comes to."""
        found: Substitution = next(self.lookup.matches([Literal(atom, "=", BLANK)], {}), {})
        return Literal(atom, "=", found.get(BLANK, FALSE))
