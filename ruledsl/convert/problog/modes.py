"""Mode analysis: which variables are bound when Prolog, working left to right, reaches a goal.

A negation or a test such as `\\==` means something else while a variable in it is unbound, whereas
a rule's conditions have no order. `declarative` rewrites the goals whose variables are surely
unbound. `unsafe_goals` finds the others, by abstract interpretation.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ruledsl.convert.problog.builtins import IDENTITIES, RELATIONS, TESTS
from ruledsl.convert.problog.terms import LIST, NOT, PrologClause, PrologTerm, Signature
from ruledsl.syntax.tree import Var

Mode = tuple[bool, ...]
"""Whether each argument is surely bound."""

Call = tuple[Signature, Mode]

_LOCAL = re.compile(r"#\d+$")
_ON_BINDING: dict[Signature, bool] = {
    **dict.fromkeys([("==", 2), ("\\=", 2), ("nonvar", 1), ("ground", 1)], False),
    **dict.fromkeys([("\\==", 2), ("var", 1)], True),
}
"""The tests that look at whether a variable is bound, with their result if it is not."""


def declarative(goal: PrologTerm, seen: set[Var]) -> PrologTerm:
    """The goal with `call`, `forall` and orderings expanded, and tests of new variables settled.

    `seen` are the variables that occur before it, and gains those that it may bind.
    """
    goal = _expanded(goal)
    new = [variable for variable in goal.variables if variable not in seen]
    if goal.functor == "," and goal.args:
        return goal._replace(args=tuple(declarative(part, seen) for part in goal.args))
    if goal.signature == NOT:
        local = {variable: Var(variable.name + _mark(goal)) for variable in new}
        return goal._replace(args=(declarative(goal.args[0].renamed(local), set(seen)),))
    if goal.functor == ";" and goal.args:
        goal = goal._replace(args=tuple(declarative(branch, set(seen)) for branch in goal.args))
    elif goal.signature in _ON_BINDING and new:
        same = len(goal.args) == 2 and goal.args[0].functor == goal.args[1].functor
        holds = goal.functor == "==" if same else _ON_BINDING[goal.signature]
        return PrologTerm("true" if holds else "fail", (), goal.span)
    seen.update(goal.variables)
    return goal


def _mark(negation: PrologTerm) -> str:
    """The end of the names of the variables that are local to a negation."""
    return f"#{negation.span.start}"


def _expanded(goal: PrologTerm) -> PrologTerm:
    def term(functor: str, *args: PrologTerm) -> PrologTerm:
        return PrologTerm(functor, args, goal.span)

    match goal.functor, goal.args:
        case "call", (first, *rest) if isinstance(first.functor, str):
            return _expanded(first._replace(args=(*first.args, *rest)))
        case "forall", (condition, action):
            return term("\\+", term(",", condition, action._replace(functor="\\+", args=(action,))))
        case "@>", (left, right):
            return term("@<", right, left)
        case "@=<", (left, right):
            return term("\\+", term("@<", right, left))
        case "@>=", (left, right):
            return term("\\+", term("@<", left, right))
    return goal


class Unsafe(NamedTuple):
    """A goal that may be reached while the variable is unbound. None is the clause's own choice."""

    clause: PrologClause
    goal: PrologTerm | None
    variable: Var


def unsafe_goals(clauses: Iterable[PrologClause], goals: Sequence[PrologClause]) -> list[Unsafe]:
    """Those that the queries and the evidence may lead to."""
    return _GroundnessAnalysis(clauses).run(goals)


class _GroundnessAnalysis:
    """A greatest fixed point: each call's success mode starts as all bound, and only shrinks."""

    def __init__(self, clauses: Iterable[PrologClause]) -> None:
        self._clauses: dict[Signature, list[tuple[PrologTerm, PrologClause]]] = {}
        for clause in clauses:
            for atom in clause.atoms:
                rules = self._clauses.setdefault(atom.signature, [])
                if clause.body or any(head.variables for head in clause.heads):
                    rules.append((atom, clause))
        self._success: dict[Call, Mode] = {}
        self._callers: dict[Call, dict[Call, None]] = defaultdict(dict)
        self._pending: dict[Call, None] = {}
        self._unsafe: dict[int, Unsafe] = {}

    def run(self, goals: Sequence[PrologClause]) -> list[Unsafe]:
        start = PrologTerm("", (), goals[0].span)
        self._clauses[start.signature] = [(start, _as_body(goal)) for goal in goals]
        self._pending[start.signature, ()] = None
        while self._pending:
            call = self._pending.popitem()[0]
            modes = [self._exit(call, *pair) for pair in self._clauses[call[0]]]
            success = tuple(map(all, zip(*modes, strict=True)))
            if success and success != self._success[call]:
                self._success[call] = success
                self._pending |= self._callers[call]
        return [self._unsafe[start] for start in sorted(self._unsafe)]

    def _exit(self, call: Call, head: PrologTerm, clause: PrologClause) -> Mode:
        bound = _variables(head.args, call[1])
        if clause.body:
            bound = self._after(clause.body, bound, call, clause)
        if any(head.functor == "::" for head in clause.heads):
            variables = (v for part in (*clause.heads, clause.body or head) for v in part.variables)
            self._require((v for v in variables if not _LOCAL.search(v.name)), bound, None, clause)
        return _mode(head, bound)

    def _after(
        self, goal: PrologTerm, bound: set[Var], call: Call, clause: PrologClause
    ) -> set[Var]:
        """The variables that are surely bound once the goal succeeds."""
        mode, everything = _mode(goal, bound), bound.union(goal.variables)
        if goal.functor == ",":
            equations = []
            for part in goal.args:
                bound = self._after(part, bound, call, clause)
                equations += [part] * (part.signature == ("=", 2))
                for equation in equations:  # `X = Y` also passes on a later binding
                    bound = self._after(equation, bound, call, clause)
            return bound
        if goal.functor == ";" and goal.args:
            return set.intersection(*(self._after(one, bound, call, clause) for one in goal.args))
        if goal.signature in self._clauses:
            callee = goal.signature, mode
            if callee not in self._success:
                self._success[callee], self._pending[callee] = (True,) * len(mode), None
            self._callers[callee][call] = None
            return bound | _variables(goal.args, self._success[callee])
        if goal.signature == NOT:
            self._after(goal.args[0], bound, call, clause)
            marks = tuple(_mark(one) for one in goal.walk() if one.signature == NOT)
            outer = (variable for variable in goal.variables if not variable.name.endswith(marks))
            self._require(outer, bound, goal, clause)
            return bound
        if goal.signature == ("=", 2) or (len(mode) == 2 and goal.args[1].functor == LIST):
            return everything if mode[1] or (mode[0] and goal.functor == "=") else bound
        if relation := RELATIONS.get(goal.signature):
            if not relation.is_ready(mode):
                self._require(goal.variables, bound, goal, clause)
        elif goal.signature == ("is", 2):
            self._require(goal.args[1].variables, bound, goal, clause)
        elif goal.signature in _ON_BINDING or goal.functor in (*TESTS, *IDENTITIES):
            self._require(goal.variables, bound, goal, clause)
            return bound
        return everything

    def _require(
        self, needed: Iterable[Var], bound: set[Var], goal: PrologTerm | None, clause: PrologClause
    ) -> None:
        if unbound := [variable for variable in needed if variable not in bound]:
            self._unsafe.setdefault((goal or clause).span.start, Unsafe(clause, goal, unbound[0]))


def _as_body(goal: PrologClause) -> PrologClause:
    parts = (*filter(None, [goal.body]), *goal.atoms)
    return PrologClause((), PrologTerm(",", parts, goal.span), goal.span)


def _mode(term: PrologTerm, bound: set[Var]) -> Mode:
    return tuple(bound.issuperset(argument.variables) for argument in term.args)


def _variables(args: Sequence[PrologTerm], mode: Mode) -> set[Var]:
    return {v for one, bound in zip(args, mode, strict=True) if bound for v in one.variables}
