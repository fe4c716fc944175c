"""Contradictions among certain facts and rules, by bounded backward chaining (SLD resolution).

Only written facts count. A run finds the contradictions that need tables or arithmetic.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from ruledsl.diagnostics import Span
from ruledsl.lint.context import LintContext, grouped
from ruledsl.lint.findings import Finding
from ruledsl.lint.pairs import MAX_PAIRWISE, candidates, overriding
from ruledsl.program.logic import (
    implies,
    is_ground,
    match_terms,
    negation,
    plainly_true,
    unify,
    unsatisfiable,
)
from ruledsl.program.signatures import contradiction_hint
from ruledsl.syntax.tree import Atom, BeliefRule, Condition, Literal, Substitution, Var, guards_of

MAX_STEPS = 20_000
MAX_DEPTH = 60  # goals on the stack


class Clause(NamedTuple):
    """A certain rule, or a line of a definition."""

    head: Literal
    body: Sequence[Condition]
    span: Span


def contradiction(context: LintContext) -> Iterator[Finding]:
    certain = {
        name: {
            (head.op, head.value)
            for row in rules.rows
            if 1 in row.probabilities or 0 in row.probabilities
            for head in filter(None, map(_certain_head, row.rules))
        }
        for name, rules in context.concluding.items()
    }
    suspects = [name for name, heads in certain.items() if len(heads) + (name in context.given) > 1]
    if not suspects:
        return
    prover, reported = Prover(context), set[frozenset[Span]]()
    for name in suspects:
        # No rule's logical variable has a name like these.
        unbound = tuple(Var(str(place)) for place in range(context.signatures[name].arity))
        derived = grouped(prover.derived(Atom(name, unbound)), lambda clause: clause.head.atom)
        for atom, clauses in derived.items():
            for rule, other, stated in _clashes(clauses, prover.stated.get(atom, []), context):
                if (lines := frozenset((rule.span, other))) not in reported:
                    reported.add(lines)
                    yield _contradiction(context, atom, rule.span, other, stated)


def _clashes(
    clauses: list[Clause], facts: list[Literal], context: LintContext
) -> Iterator[tuple[Clause, Span, bool]]:
    """Each rule with a fact or an earlier rule that rules out its conclusion, and which it is."""
    for place, clause in enumerate(clauses[:MAX_PAIRWISE]):
        rivals = [(fact, fact.span, True) for fact in facts]
        rivals += ((other.head, other.span, False) for other in clauses[:place])
        for literal, span, stated in rivals:
            if unsatisfiable((clause.head, literal), context.program, state=False):
                yield clause, span, stated


def _contradiction(
    context: LintContext, variable: Atom, rule: Span, other: Span, stated: bool
) -> Finding:
    atom = context.program.show(variable)
    if stated:
        hint = "the fact stands; if the rule has exceptions, give it a probability below 1"
        message = f"a certain rule contradicts what a fact says of {atom}"
        return Finding(message, rule, hint, ((other, "the fact"),))
    hint = contradiction_hint(context.signatures[variable.name])
    message = f"certain rules contradict each other on {atom}"
    return Finding(message, rule, hint, ((other, "the other rule"),))


def _certain_head(rule: BeliefRule) -> Literal | None:
    if rule.probability == 1:
        return rule.conclusion
    return negation(rule.conclusion) if rule.probability == 0 else None


class Prover:
    """Proves ground literals from the certain facts. It gives up after `MAX_STEPS` in all."""

    def __init__(self, context: LintContext) -> None:
        self.context, self._steps = context, count()
        facts = (fact.alternatives[0] for fact in context.program.facts)
        certain = (one for fact in facts if fact.probability == 1 for one in fact.literals)
        self.stated = dict(grouped(certain, lambda one: one.atom))
        self._sources = {one.atom for one in context.fact_literals}
        self._atoms = grouped(self.stated, lambda atom: atom.name)
        self._clauses: dict[str, list[Clause]] = {}
        self._open: set[Atom] = set()

    def derived(self, goal: Atom, depth: int = 0) -> list[Clause]:
        """The clauses that give atoms like the goal, each with its ground head."""
        if goal in self._open:
            return []
        self._open.add(goal)
        instances = []
        for head, body, span in self._clauses_of(goal.name):
            pairs = zip(head.atom.args, goal.args, strict=True)
            start = unify((pattern, term) for pattern, term in pairs if not isinstance(term, Var))
            for binding in () if start is None else self._proofs(body, start, depth + 1):
                bound = head.bind(binding)
                if not any(isinstance(term, Var) for term in bound.terms):
                    instances.append(Clause(bound, (), span))
        self._open.remove(goal)
        return list(dict.fromkeys(instances))

    def _proofs(
        self, body: Sequence[Condition], binding: Substitution, depth: int
    ) -> Iterator[Substitution]:
        if not body:
            yield binding
            return
        if depth > MAX_DEPTH or next(self._steps) > MAX_STEPS:
            return
        goal = body[0].bind(binding)
        if not isinstance(goal, Literal):
            yield from self._proofs(body[1:], binding, depth + 1) if plainly_true(goal) else ()
            return
        for known in self._known(goal.atom, depth):
            if next(self._steps) > MAX_STEPS:
                return
            binds_value = goal.op == known.op == "=" and isinstance(goal.value, Var)
            size = len(goal.atom.args) + binds_value
            extended = match_terms(goal.terms[:size], known.terms[:size], binding)
            if extended is not None and implies(known, goal.bind(extended)):
                yield from self._proofs(body[1:], extended, depth + 1)

    def _known(self, goal: Atom, depth: int) -> Iterator[Literal]:
        for atom in [goal] if is_ground(goal) else self._atoms.get(goal.name, ()):
            yield from self.stated.get(atom, ())
        if goal.name not in self.context.program.unchained:
            heads = dict.fromkeys(clause.head for clause in self.derived(goal, depth))
            yield from (head for head in heads if head.atom not in self._sources)

    def _clauses_of(self, name: str) -> list[Clause]:
        if name not in self._clauses:
            lines = (one for one in self.context.defining.get(name, ()) if one.kind == "exists")
            self._clauses[name] = [
                *(
                    Clause(Literal(line.head), _tests_last(line.conditions), line.span)
                    for line in lines
                ),
                *(
                    Clause(head, _tests_last((*rule.conditions, *guards_of(rule))), rule.span)
                    for rule in self._without_exceptions(name)
                    if (head := _certain_head(rule))
                ),
            ]
        return self._clauses[name]

    def _without_exceptions(self, name: str) -> list[BeliefRule]:
        """The name's certain rules that no other rule can set aside."""
        program, rules = self.context.program, list(self.context.concluding.get(name, ()))
        certain = list(filter(_certain_head, rules))
        if program.combine.get(name) == "causes":
            return _not_prevented(rules)
        overridden = {
            general
            for rule, generals in candidates(rules, certain)
            for general in generals
            if _certain_head(rule) != _certain_head(general) and overriding(rule, general, program)
        }
        return [rule for rule in certain if rule not in overridden]


def _not_prevented(causes: list[BeliefRule]) -> list[BeliefRule]:
    """The causes that always settle their variable: the preventers, or if there are none, all."""
    preventers = [rule for rule in causes if rule.conclusion != Literal(rule.conclusion.atom)]
    return [rule for rule in preventers or causes if rule.probability == 1]


def _tests_last(conditions: Sequence[Condition]) -> list[Condition]:
    return sorted(conditions, key=lambda condition: not isinstance(condition, Literal))
