"""Proof trees and why-not provenance: the reasons under a proposition, down to the facts."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, cast

from attrs import evolve

from ruledsl.belief.bayes.construction.case import UNCERTAIN, GroundCase
from ruledsl.belief.explain import phrases
from ruledsl.belief.explain.combining import Claim, RuleContributions, condition_chances
from ruledsl.belief.explain.lookup import NearMiss, NetLookup, ProofSearch, ProofStep
from ruledsl.belief.explain.ml import MlExplainer
from ruledsl.belief.explain.phrases import Premises
from ruledsl.belief.ground.net import LIKELIEST
from ruledsl.belief.ml.updating import Updated
from ruledsl.belief.solution import BY_BAYES, BY_ML, BY_SAMPLING
from ruledsl.belief.tables.decisions import satisfying
from ruledsl.display.parts import Reason
from ruledsl.program.logic import (
    implies,
    logical_variables,
    match_terms,
    negation,
    ranging_variables,
)
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, Constant
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    TOLERANCE,
    Abbreviation,
    Arithmetic,
    Atom,
    BeliefRule,
    Comparison,
    Condition,
    Definition,
    Expression,
    Literal,
    Node,
    Operand,
    Percept,
    Reading,
    Substitution,
    guards_of,
    passes,
    readings_in,
    substitute,
    with_operands,
    with_terms,
)

if TYPE_CHECKING:
    from ruledsl.belief.bayes.posteriors import CasePosteriors

MAX_DEPTH = 5  # a deeper proposition starts a new tree
MAX_WHY_NOT_DEPTH = 3  # a deeper missing condition is not explained
NEAR_MISSES = 3  # near misses shown
MAX_CANDIDATES = 200  # rules tried in the search for near misses
MAX_PROPOSITIONS = 2000
MAX_POSTERIORS = 4  # beliefs whose evidence is taken in step by step


class ProofTree:
    """Builds the reasons for propositions. Each is expanded once, and referred to after that."""

    def __init__(self, updated: Updated, posteriors: CasePosteriors | None = None) -> None:
        self.posteriors = posteriors
        self.updated, self.net, self.program = updated, updated.net, updated.net.program
        self.lookup = NetLookup(updated, posteriors.origin != BY_ML if posteriors else None)
        self.proofs = ProofSearch(self.lookup)
        self.used: set[Atom] = set()
        """The atoms whose facts the tree cites."""
        self._references: dict[Literal, str] = {}
        self._deferred: deque[Literal] = deque()
        self._posteriors_left = MAX_POSTERIORS

    def continuations(self) -> Iterator[Reason]:
        """The trees of the propositions that were deferred for being too deep."""
        while self._deferred:
            yield evolve(self._expand(self._deferred.popleft(), 1), role="title")

    def claim(self, literal: Literal, depth: int, why_not: bool = False) -> Reason:
        """A ground literal with its belief and reasons. `why_not` marks a missing condition."""
        if isinstance(literal, Abbreviation):
            return self._abbreviated(literal, depth)
        if self.lookup.is_source(literal.atom):
            return self._fact(literal)
        if (
            literal.atom.name not in self.program.defined
            and not any(self.lookup.concluding(literal.atom))
            and not self.lookup.revised[max(self.net.atoms.find(literal.atom), 0)]
            and depth
        ):
            return Reason(self.headline(literal))
        if literal in self._references:
            note = self._references[literal]
        elif len(self._references) >= MAX_PROPOSITIONS or (why_not and depth > MAX_WHY_NOT_DEPTH):
            note = "cut short here: explain it to go on"
        elif depth > MAX_DEPTH:
            note = self._references[literal] = "continued below"
            self._deferred.append(literal)
        else:
            return self._expand(literal, depth)
        return Reason(f"{self.headline(literal)} ({note})")

    def headline(self, literal: Literal) -> str:
        text = self.program.show(literal)
        if literal.atom.name in self.program.defined:
            verdict = f"{text}: {'holds' if self.holds(literal) else 'does not hold'}"
            calculated = self.program.defined[literal.atom.name] not in ("exists", "the", "count")
            if not calculated or (literal.op == "=" and self.holds(literal)):
                return verdict
            return f"{verdict}, as {self._amount(Reading(literal.atom))}"
        if self.is_unknown(literal):
            return f"{text}: unknown"
        return f"{text}: {phrases.interval(*self.interval(literal))}"

    def is_unknown(self, literal: Literal) -> bool:
        lower, upper = self.interval(literal)
        return upper - lower == 1

    def interval(self, literal: Literal) -> tuple[float, float]:
        return self.lookup.lower_of(literal), 1 - self.lookup.lower_of(negation(literal))

    def holds(self, condition: Condition) -> bool:
        return next(self.lookup.matches([condition], {}), None) is not None

    def conditions(self, conditions: Sequence[Condition], depth: int) -> list[Reason]:
        return [
            self._condition(one, depth)
            if isinstance(one, Literal)
            else self._comparison(one, depth + 1)
            for one in dict.fromkeys(conditions)
            if isinstance(one, Literal) or one.is_calculated
        ]

    def _condition(self, literal: Literal, depth: int, why_not: bool = False) -> Reason:
        if self.lookup.is_unstated(literal.atom):
            return self._in_body(literal, depth, why_not)
        return self.claim(literal, depth + 1, why_not)

    def _comparison(self, comparison: Comparison, depth: int) -> Reason:
        """A ground comparison of expressions, with the numbers that went in."""
        verdict = "holds" if self.holds(comparison) else "does not hold"
        sides = comparison.left, comparison.right
        amounts = " and ".join(self._amount(side) for side in sides if isinstance(side, Node))
        text = f"{self.program.show(comparison)}: {verdict}, as {amounts}"
        return Reason(text, children=self._operands(sides, depth))

    def _amount(self, expression: Node) -> str:
        """Its value, such as `debt(a) = 90`, or `90 / 100 = 0.9` for a ratio."""
        assert isinstance(expression, Expression)

        def figure(operand: Operand) -> Expression:
            value = self.lookup.value(operand) if isinstance(operand, Reading) else None
            return operand if value is None else phrases.short(value)

        if (value := self.lookup.value(expression)) is None:
            return f"{expression} has no value"
        if not isinstance(expression, Arithmetic):
            return f"{expression} = {printer.term(phrases.short(value))}"
        return f"{with_operands(expression, figure)} = {printer.term(phrases.short(value))}"

    def _operands(self, expressions: Iterable[Expression], depth: int) -> tuple[Reason, ...]:
        """Where each variable in the expressions has its value from."""
        reasons = []
        for reading in dict.fromkeys(readings_in(*expressions)):
            if (value := self.lookup.value(reading)) is None:
                reasons.append(Reason(f"{reading} has no value", role="quiet"))
            else:
                reasons.append(self._in_body(Literal(reading.atom, "=", value), depth))
        return tuple(reasons)

    def _abbreviated(self, literal: Abbreviation, depth: int) -> Reason:
        if isinstance(literal.written, Comparison):
            return self._comparison(literal.written, depth)
        steps = islice(self.proofs.steps(literal.atom), 1)
        witnesses = (c.bind(step.binding) for step in steps for c in step.line.conditions)
        children = tuple(self._in_body(c, depth) for c in witnesses if isinstance(c, Literal))
        return Reason(self.headline(literal), children=children)

    def _fact(self, literal: Literal) -> Reason:
        variable = self.net.atoms.find(literal.atom)
        self.used.add(literal.atom)
        fact = phrases.evidence(self.net, variable)
        kind = "a fact" if fact.span.path else "given"
        stated = self.net.sources.fact(variable)
        if number := phrases.measurement(self.net, variable):
            fact, stated = phrases.evidence(self.net, number), self.net.sources.fact(number)
        if stated.alternatives == (Percept(1.0, (literal,)),):
            return evolve(fact, text=f"{fact.text}: {kind}")
        lower, upper = self.interval(literal)
        if stated.literals == (literal,):
            return evolve(fact, text=f"{self.headline(literal)}, {kind}")
        belief = {0: "false", 2: "true"}.get(
            cast(int, lower + upper), phrases.interval(lower, upper)
        )
        source = "the fact" if fact.span.path else "the given"
        return evolve(fact, text=f"{self.program.show(literal)}: {belief}, by {source} {fact.text}")

    def _expand(self, literal: Literal, depth: int) -> Reason:
        self._references[literal] = "see above"
        defined = literal.atom.name in self.program.defined
        children = (
            self._by_definition(literal, depth) if defined else self._by_rules(literal, depth)
        )
        return Reason(self.headline(literal), children=tuple(children))

    def _by_rules(self, literal: Literal, depth: int) -> list[Reason]:
        variable, value = self.net.atoms.find(literal.atom), cast(Constant, literal.value)
        lower, reasons = self.lookup.lower_of(literal), []

        def premises(instance: int) -> list[Reason]:
            return self.conditions(self._conditions_of(instance), depth)

        if variable > 0 and not self.is_by_ml(variable):
            reasons = self._by_network(literal, variable, premises, depth)
        elif variable > 0 and self.updated.support[self.net.concluding[variable]].any():
            if literal.op in ORDERINGS:
                values = (v for v in self.net.values(variable) if v is not None)
                terms = [
                    Literal(literal.atom, "=", v) for v in values if passes(v, literal.op, value)
                ]
                reasons = self.conditions([t for t in terms if self.lookup.lower_of(t)], depth)
            else:
                explainer = MlExplainer(self.updated, variable, value, premises)
                reasons = explainer.reasons(literal.op, in_full=depth == 0 or not lower)
        if lower <= (0.5 if depth == 0 else 0) and (variable <= 0 or not self.net.source[variable]):
            reasons += self._near_misses(literal, lower, depth)
        if not reasons and (depth == 0 or self.program.combine.get(literal.atom.name) == "causes"):
            reasons.append(Reason(self._no_support(literal), role="quiet"))
        return reasons

    def _conditions_of(self, instance: int) -> list[Condition]:
        binding = self.net.substitution(instance)
        return [one.bind(binding) for one in phrases.rule_of(self.net, instance).conditions]

    def is_by_ml(self, variable: int) -> bool:
        """Whether ML updating's arithmetic gives the variable's belief."""
        net = self.net
        if net.way[variable] != LIKELIEST:
            return False
        if not self.lookup.revised[variable]:
            return True
        certain_parents = (net.certain[net.parents(variable)] >= 0).all()
        exact = self.posteriors is not None and self.posteriors.origin[variable] == BY_BAYES
        return bool(exact and certain_parents and not self.evidence_on(variable))

    def evidence_on(self, variable: int) -> list[int]:
        """The backward evidence that uncertain variables link to this one."""
        if not self.posteriors or not self.lookup.revised[variable]:
            return []
        observed = self.posteriors.builder.observed.nonzero()[0]
        part = self.posteriors.parts if len(observed) else observed
        return [source for source in observed.tolist() if part[source] == part[variable]]

    def _by_network(
        self, literal: Literal, variable: int, premises: Premises, depth: int
    ) -> list[Reason]:
        """What each rule adds to a belief, and what each piece of evidence then does to it."""
        net, compiled, posteriors = self.net, self.updated.compiled, self.posteriors
        satisfies = satisfying(literal, GroundCase.of(compiled).constants(variable))
        claim = Claim(self.program.show(literal), variable, satisfies, self.interval(literal))
        evidence = self.evidence_on(variable)
        self.used.update(map(net.atoms.atom, evidence))
        sampled = posteriors is not None and posteriors.origin[variable] == BY_SAMPLING

        def is_certain(condition: Condition) -> bool:
            read = net.atoms.find(condition.atom) if isinstance(condition, Literal) else 0
            return not posteriors or read <= 0 or posteriors.builder.code[read] != UNCERTAIN

        def context(instance: int) -> list[Reason]:
            return self.conditions(list(filter(is_certain, self._conditions_of(instance))), depth)

        exact = not sampled and posteriors and posteriors.builder.built[variable]
        if posteriors and exact and evidence and self._posteriors_left:
            from ruledsl.belief.bayes.exact.elimination import TooWide
            from ruledsl.belief.explain.bayes import BayesExplainer

            self._posteriors_left -= 1
            with suppress(TooWide):
                return list(BayesExplainer(posteriors, claim, context).reasons())
        besides = f"with the evidence {phrases.facts(net, evidence)}" if evidence else ""
        if sampled:
            besides = f"sampled {besides}".rstrip()
        if net.source[variable]:
            prior = phrases.evidence(net, variable, ": the prior")
            return [prior, Reason(f"{besides}: {phrases.interval(*claim.belief)}")]
        return RuleContributions(compiled, self.updated.lower, claim, premises).reasons(besides)

    def _no_support(self, literal: Literal) -> str:
        if self.program.combine.get(literal.atom.name) == "causes":
            return f"nothing causes {self.program.show(literal.atom)}"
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

    def _near_misses(self, literal: Literal, lower: float, depth: int) -> list[Reason]:
        """The rules that would raise a belief if they applied."""
        variable, values = self.net.atoms.find(literal.atom), self._values(literal.atom)
        instances = self.net.concluding[max(variable, 0)]
        support = self.updated.support[instances]
        if variable > 0 and not self.is_by_ml(variable):
            support = condition_chances(self.net, self.updated.lower, instances)[:, 1]
        numbers = self.net.rule[instances[support > 0]]
        caused = self.program.combine.get(literal.atom.name) == "causes"
        applied = {self.program.belief_rules[number] for number in set(numbers.tolist())}
        candidates = []
        for rule, binding in self.lookup.concluding(literal.atom):
            binding = match_terms(rule.conclusion.terms, literal.terms) or binding
            conclusion = rule.conclusion.bind(binding)
            chance = rule.probability * implies(conclusion, literal, values)
            chance += (1 - rule.probability) * implies(negation(conclusion), literal, values)
            if caused:  # any further cause adds to the belief, however weak
                chance = rule.probability * implies(conclusion, literal, values)
            if chance > lower * (not caused) + TOLERANCE and rule not in applied:
                candidates.append((chance, rule, binding))
        candidates = [one for one in candidates if one[0] > 0.5 or caused] or candidates
        candidates.sort(key=lambda candidate: -candidate[0])
        tried = [
            (r, self.lookup.near_miss(guards_of(r) + r.conditions, b))
            for _, r, b in candidates[:MAX_CANDIDATES]
        ]
        tried.sort(key=lambda one: len(one[1].missing))
        reasons = [
            self._inapplicable(rule, near_miss, depth) for rule, near_miss in tried[:NEAR_MISSES]
        ]
        if further := len(candidates[NEAR_MISSES:]):
            reasons.append(Reason(f"and {further:,} more that do not apply", role="quiet"))
        return reasons

    def _values(self, atom: Atom) -> tuple[Constant, ...]:
        signature = self.program.signatures[atom.name]
        return signature.values if signature.closed else ()

    def _inapplicable(
        self, rule: BeliefRule | Definition, near_miss: NearMiss, depth: int
    ) -> Reason:
        binding, closed = near_miss.binding, isinstance(rule, Definition)
        children = [self._missing(c.bind(binding), depth, closed) for c in near_miss.missing]
        note = ""
        if not children:
            bound = [condition.bind(binding) for condition in rule.conditions]
            literals = [
                c for c in bound if isinstance(c, Literal) and not logical_variables(c.terms)
            ]
            children = self.conditions(literals, depth)
            believed = (c for c in literals if c.atom.name not in self.program.defined)
            doubt = sum(1 - self.lookup.lower_of(c) for c in believed)
            note = "its conditions rest on this very belief, which may not feed on its own echo"
            if doubt >= 1 - TOLERANCE and not self.updated.state.independent:
                note = "its conditions are too doubtful together: they may never all hold"
            objects = *self.program.objects, *self.program.unnamed
            for variable in ranging_variables(rule):
                if variable in binding and binding[variable] not in objects:
                    note = f"{variable} ranges over the objects, and this value is not one"
        return phrases.statement(
            self.program, rule, binding, note, label="does not apply", children=children
        )

    def _missing(self, condition: Condition, depth: int, closed: bool) -> Reason:
        text = self.program.show(condition)
        if free := logical_variables(condition.terms):
            reason = Reason(f"any {', '.join(variable.name for variable in free)} with {text}")
        elif not isinstance(condition, Literal):
            reason = (
                self._comparison(condition, depth + 1) if condition.is_calculated else Reason(text)
            )
        elif closed:
            reason = self._in_body(condition, depth, why_not=True)
        else:
            reason = self._condition(condition, depth, why_not=True)
        return evolve(reason, text=f"lacks {reason.text}", role="warning")

    def _in_body(self, literal: Literal, depth: int, why_not: bool = False) -> Reason:
        """A condition of a definition, which is read under the closed-world assumption."""
        if literal.atom.name in self.program.defined or self.lookup.is_source(literal.atom):
            return self.claim(literal, depth + 1, why_not)
        return Reason(
            f"{self.program.show(literal)}: no fact gives {self.program.show(literal.atom)}"
        )

    def _by_definition(self, literal: Literal, depth: int) -> list[Reason]:
        atom = literal.atom
        if self.program.defined[atom.name] != "exists":
            steps = list(islice(self.proofs.steps(atom), MAX_PROPOSITIONS))
            if len(steps) > 1:
                return [self._aggregate(steps, depth)]
            if steps:
                return [self._proof_step(steps[0], depth)]
        elif self.holds(Literal(atom)):
            if step := self.proofs.proof(atom):
                return [self._proof_step(step, depth)]
            line, binding = next(self.proofs.steps(atom))
            note = "cut short here: the proof is too long to find"
            return [phrases.statement(self.program, line, binding, note)]
        return [
            self._inapplicable(
                line, self.lookup.near_miss(line.conditions, binding, closed=True), depth
            )
            for line, binding in self.lookup.defining(atom)
        ]

    def _aggregate(self, steps: Sequence[ProofStep], depth: int) -> Reason:
        """The line of a count, a sum or the like, and under it each binding that fits."""

        def term(step: ProofStep) -> Reason:
            whole = self._proof_step(step, depth)
            binding, _, amount = whole.detail.partition("\n")
            return Reason(binding, amount, children=whole.children)

        terms = phrases.abridged(steps, term, "that fit")
        return phrases.statement(self.program, steps[0].line, {}, children=terms)

    def _proof_step(self, step: ProofStep, depth: int) -> Reason:
        bound = dict.fromkeys(condition.bind(step.binding) for condition in step.line.conditions)
        children = [self._in_body(c, depth) for c in bound if isinstance(c, Literal)]
        children += self.conditions([c for c in bound if isinstance(c, Comparison)], depth)
        note = ""
        if (expression := step.line.expression) is not None:
            expression = with_terms(expression, lambda term: substitute(term, step.binding))
            children += self._operands([expression], depth)
            note = self._amount(expression) if isinstance(expression, Arithmetic) else ""
        return phrases.statement(self.program, step.line, step.binding, note, children=children)

    def defined_value(self, atom: Atom) -> Literal:
        """The value of a definition that has one, as a literal."""
        binding: Substitution = next(self.lookup.matches([Literal(atom, "=", BLANK)], {}), {})
        return Literal(atom, "=", binding.get(BLANK, FALSE))
