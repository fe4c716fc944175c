"""Tabled top-down evaluation (OLDT resolution): the instances of clauses that some goals can use.

Every probabilistic choice and every negation is taken to succeed, so no needed instance is missed.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ruledsl.convert.problog.clauses import ProblogClause, equation, outcome
from ruledsl.limits import Limits
from ruledsl.program.logic import unify
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import Atom, Comparison, Condition, Substitution, Term, Var, substitute

Row = tuple[Constant | None, ...]
"""An atom's arguments, with None for an unbound one."""

Call = tuple[str, Row]

_STEPS_PER_CASE = 100


class Tabling:
    """`instances` has the bindings with which each clause succeeds."""

    def __init__(self, clauses: Iterable[ProblogClause], limits: Limits) -> None:
        self.instances: dict[ProblogClause, dict[ProblogClause, None]] = defaultdict(dict)
        self._limits, self._steps = limits, 0
        self._heads: dict[str | Call, list[tuple[Atom, ProblogClause]]] = defaultdict(list)
        """By name, and by name with first argument, which is None if it is a variable."""
        for clause in clauses:
            for atom in (head.literal.atom for head in clause.heads):
                for key in atom.name, (atom.name, _row(atom)[:1]):
                    self._heads[key].append((atom, clause))
        self._answers: dict[Call, dict[Row, None]] = {}
        self._callers: dict[Call, set[Call]] = defaultdict(set)
        self._pending: dict[Call, None] = {}

    def solve(self, goals: Sequence[ProblogClause]) -> None:
        """Evaluates each goal's body and then its head, until no table grows."""
        for number, goal in enumerate(goals):
            wanted = goal._replace(body=(*goal.body, goal.heads[0].literal))
            self._heads[f"#{number}"] += (Atom(""), goal), (Atom(""), wanted)
            self._table((f"#{number}", ()))
        while self._pending:
            call = self._pending.popitem()[0]
            known = len(self._answers[call])
            name, first = call[0], call[1][:1]
            keys: list[str | Call] = (
                [name] if first in ((), (None,)) else [(name, first), (name, (None,))]
            )
            for head, clause in (pair for key in keys for pair in self._heads[key]):
                self._resolve(call, head, clause)
            if len(self._answers[call]) > known:
                self._pending.update(dict.fromkeys(sorted(self._callers[call], key=repr)))

    def _table(self, call: Call) -> dict[Row, None]:
        if call not in self._answers:
            self._answers[call], self._pending[call] = {}, None
        return self._answers[call]

    def _resolve(self, call: Call, head: Atom, clause: ProblogClause) -> None:
        bindings = list(_extended({}, head.args, call[1]))
        for condition in clause.body:
            bindings = [new for old in bindings for new in self._step(call, condition, old)]
            self._steps += len(bindings)
            if self._steps > _STEPS_PER_CASE * self._limits.cases:
                what = "the arithmetic here reaches too many numbers"
                raise self._limits.refusal("cases", what, clause.span, "give it a bound")
        for binding in bindings:
            self._answers[call][_row(head.bind(binding))] = None
            self.instances[clause][clause.bind(binding)] = None

    def _step(
        self, caller: Call, condition: Condition, binding: Substitution
    ) -> Iterator[Substitution]:
        bound = condition.bind(binding)
        if isinstance(bound, Comparison):
            if pair := equation(bound):
                yield from _extended(binding, pair[:1], pair[1:])
            elif outcome(bound) is not False:
                yield binding
            return
        call = bound.atom.name, _row(bound.atom)
        self._callers[call].add(caller)
        answers = self._table(call)
        if bound.value != TRUE:
            yield binding
            return
        for answer in answers:
            yield from _extended(binding, bound.atom.args, answer)


def _row(atom: Atom) -> Row:
    return tuple(None if isinstance(term, Var) else term for term in atom.args)


def _extended(
    binding: Substitution, terms: Sequence[Term], others: Sequence[Term | None]
) -> Iterator[Substitution]:
    """The binding extended so that the terms equal the others, if it can be."""
    pairs = zip(terms, others, strict=True)
    unifier = unify((term, other) for term, other in pairs if other is not None)
    if unifier is not None:
        yield {**{v: substitute(term, unifier) for v, term in binding.items()}, **unifier}
