"""The Lloyd-Topor transformation: ProbLog's clauses with conjunctions of literals as bodies.

A nested disjunction or a negated conjunction becomes a new predicate, and `=` a substitution.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from ruledsl.arrays.digraph import reachable, strong_components
from ruledsl.convert.errors import fault
from ruledsl.convert.names import NameMangler
from ruledsl.convert.problog.builtins import (
    BINARY,
    CONSTANTS,
    IDENTITIES,
    OUTPUT,
    RELATIONS,
    TESTS,
    UNARY,
    BuiltinRelation,
)
from ruledsl.convert.problog.modes import declarative
from ruledsl.convert.problog.terms import LIST, NOT, PrologClause, PrologTerm
from ruledsl.diagnostics import RuleError, Span
from ruledsl.limits import Limits
from ruledsl.program.logic import logical_variables, opposite, unify
from ruledsl.syntax.constants import FALSE, TRUE, Constant, constant
from ruledsl.syntax.tree import (
    Arithmetic,
    Atom,
    Comparison,
    Condition,
    Expression,
    Literal,
    Substitution,
    Term,
    Var,
    passes,
    substitute,
    with_terms,
)

_DECIMALS = 15  # as ProbLog rounds
_TRUE = {("true", 0), ("nonvar", 1), ("ground", 1)}
_FALSE = {("fail", 0), ("false", 0), ("var", 1)}


class Head(NamedTuple):
    probability: Expression
    literal: Literal


class ProblogClause(NamedTuple):
    """An annotated disjunction, of which facts and plain clauses are special cases.

    A query or a piece of evidence is a clause whose head is what is asked or observed.
    """

    heads: tuple[Head, ...]
    body: tuple[Condition, ...]
    span: Span

    @property
    def literals(self) -> list[Literal]:
        return [c for c in self.body if isinstance(c, Literal)]

    @property
    def terms(self) -> list[Term]:
        parts: list[Condition] = [*(head.literal for head in self.heads), *self.body]
        return [term for part in parts for term in part.terms]

    @property
    def variables(self) -> tuple[Var, ...]:
        return logical_variables(self.terms)

    @property
    def certain(self) -> bool:
        return [head.probability for head in self.heads] == [1]

    def bind(self, binding: Substitution) -> ProblogClause:
        heads = (
            Head(with_terms(p, lambda term: substitute(term, binding)), literal.bind(binding))
            for p, literal in self.heads
        )
        return ProblogClause(tuple(heads), tuple(c.bind(binding) for c in self.body), self.span)

    def simplified(self) -> ProblogClause | None:
        """The clause with what can be worked out of its tests done, or None if one fails."""
        clause, tests = self, [c for c in self.body if isinstance(c, Comparison)]
        while equations := [pair for test in tests if (pair := equation(test))]:
            if (unifier := unify(equations)) is None:
                return None
            if not unifier:
                break
            clause = clause.bind(unifier)
            tests = [test.bind(unifier) for test in tests]
        if any(outcome(test) is False for test in tests):
            return None
        body = (c for c in clause.body if isinstance(c, Literal) or outcome(c) is None)
        return clause._replace(body=tuple(dict.fromkeys(body)))


def evaluated(expression: Expression) -> Term | None:
    """A term as it is, or an operation's value. None if that cannot be worked out."""
    if not isinstance(expression, Arithmetic):
        return expression if isinstance(expression, Var | str | int | float) else None
    left, right = evaluated(expression.left), evaluated(expression.right)
    if not isinstance(left, int | float) or not isinstance(right, int | float):
        return None
    try:
        op = expression.op
        result = UNARY[op](left) if op in UNARY else BINARY[op](left, right)
    except (ArithmeticError, ValueError):
        return None
    return constant(repr(round(result, _DECIMALS))) if abs(result) < 1e300 else None


def equation(test: Comparison) -> tuple[Term, Term] | None:
    """The two terms that the test equates, if it does."""
    left, right = evaluated(test.left), evaluated(test.right)
    return (left, right) if test.op == "=" and left is not None and right is not None else None


def outcome(test: Comparison) -> bool | None:
    """Whether the test holds, or None if that depends on its logical variables."""
    left, right = evaluated(test.left), evaluated(test.right)
    if isinstance(left, Var) and left == right:
        return test.op in ("=", "<=", ">=")
    if left is None or right is None or isinstance(left, Var) or isinstance(right, Var):
        return None if logical_variables(test.terms) else False
    return passes(left, test.op, right)


def unsupported(what: str, span: Span, hint: str) -> RuleError:
    return fault("problog", f"{what} cannot be imported", span, hint)


def _quote(term: PrologTerm) -> str:
    first = term.span.block.text[term.span.start]
    return first if first in "'\"" else ""


def _defines_member(head: PrologTerm, body: Sequence[PrologTerm]) -> bool:
    """Whether it is one of the two textbook clauses for `member`, which is built in here."""
    if head.signature != ("member", 2) or head.args[1].signature != (LIST, 2):
        return False
    element, first, rest = (term.functor for term in (head.args[0], *head.args[1].args))
    if "|" not in head.args[1].span.text or len(head.variables) < 2:
        return False
    calls = [[term.functor for term in goal.walk()] for goal in body]
    return calls == [["member", element, rest]] if body else element == first


class ProblogProgram:
    """A file's clauses in normal form. `names` has a separate name for each predicate."""

    def __init__(self, terms: Sequence[PrologTerm], limits: Limits) -> None:
        self.limits = limits
        self.clauses: list[ProblogClause] = []
        self.queries: list[ProblogClause] = []
        self.evidence: list[ProblogClause] = []
        self.written: list[PrologClause] = []
        self.written_goals: list[PrologClause] = []
        """The clauses, and the queries and evidence, with their goals still in Prolog's order."""
        self.defined: set[str] = set()
        self.unknown_fails = False
        """Whether a predicate without clauses is false, where it would be an error."""
        self.names: dict[tuple[str, int], str] = {}
        self.auxiliary: set[str] = set()
        """The predicates that stand for nested goals."""
        parts = [part for term in terms for part in term.walk()]
        self.spellings = {part.functor for part in parts if isinstance(part.functor, str)}
        quoted = {(part.functor, _quote(part)) for part in parts if not part.args}
        self._quotings = Counter(value for value, _ in quoted)
        self._enumerations: dict[tuple[Constant | Var, ...], str] = {}
        self._fresh = NameMangler(".+", self.spellings)
        self._taken: set[str] = set()
        for term in terms:
            self._read(term)

    def new_name(self, stem: str) -> str:
        return self._fresh.unused(stem)

    @cached_property
    def goals(self) -> list[ProblogClause]:
        """The queries and the evidence. Without queries, every head is asked for."""
        heads = (ProblogClause((h,), (), c.span) for c in self.clauses for h in c.heads)
        return [*(self.queries or heads), *self.evidence]

    @cached_property
    def relations(self) -> dict[str, BuiltinRelation]:
        """The built-in relations that the clauses call, by their names here."""
        called = ((name, key) for key, name in self.names.items() if name not in self.defined)
        return {name: RELATIONS[key] for name, key in called if key in RELATIONS}

    @cached_property
    def reads(self) -> dict[str, list[Literal]]:
        """The literals in the bodies of each predicate's clauses."""
        reads: dict[str, list[Literal]] = {}
        for clause in self.clauses:
            for head in clause.heads:
                reads.setdefault(head.literal.atom.name, []).extend(clause.literals)
        return reads

    @cached_property
    def undetermined(self) -> set[str]:
        """The predicates that depend on a chance, a negated head or a cycle through negation."""
        components = strong_components(self._readers)
        cycle = {name: number for number, names in enumerate(components) for name in names}
        return self._depending_on(lambda negated, head: cycle[negated] == cycle[head])

    @cached_property
    def _indefinite(self) -> set[str]:
        return self._depending_on(lambda negated, head: True)

    def certain_conditions(self, clause: ProblogClause) -> tuple[Condition, ...]:
        """Its tests, and its positive literals that depend on no chance and no negation."""
        return tuple(
            c
            for c in clause.body
            if isinstance(c, Comparison)
            or (c.value == TRUE and c.atom.name not in self._indefinite)
        )

    @cached_property
    def _readers(self) -> dict[str, list[str]]:
        readers = defaultdict(list)
        for name, literals in self.reads.items():
            for literal in literals:
                readers[literal.atom.name].append(name)
        return dict(readers)

    def _depending_on(self, counts: Callable[[str, str], bool]) -> set[str]:
        """The predicates that depend on a chance, a negated head, or a negation that `counts`."""
        sources = (
            head.atom.name
            for clause in self.clauses
            for _, head in clause.heads
            if not clause.certain
            or head.value == FALSE
            or any(
                c.value == FALSE and counts(c.atom.name, head.atom.name) for c in clause.literals
            )
        )
        return reachable(sources, lambda name: self._readers.get(name, ()))

    def _read(self, term: PrologTerm) -> None:
        if term.signature == (":-", 1):
            self._directive(term.args[0])
            return
        head, *goals = term.args if term.signature == (":-", 2) else (term,)
        if _defines_member(head, goals):
            return
        is_goal = head.signature in (("query", 1), ("evidence", 1), ("evidence", 2))
        body = declarative(goals[0], set(() if is_goal else head.variables)) if goals else None
        clause = PrologClause(head.args[:1] if is_goal else tuple(head.split(";")), body, term.span)
        (self.written_goals if is_goal else self.written).append(clause)
        heads = [self._head(part) for part in clause.heads]
        if head.signature == ("query", 1):
            self.queries += self._clauses(heads, body, term.span)
        elif is_goal:
            self.evidence += self._evidence(head, body, term.span)
        elif len(heads) > 1 and any(part.signature != ("::", 2) for part in clause.heads):
            raise unsupported("a disjunction", head.span, "give each head its probability")
        else:
            self.defined.update(head.literal.atom.name for head in heads)
            self.clauses.extend(self._clauses(heads, body, term.span))

    def _directive(self, goal: PrologTerm) -> None:
        if goal.signature == ("unknown", 1):
            self.unknown_fails = goal.args[0].functor == "fail"
        elif goal.functor not in ("use_module", "set_prolog_flag", "dynamic") or (
            goal.functor == "use_module" and goal.args and goal.args[0].functor != "library"
        ):
            raise unsupported("this directive", goal.span, "put all the clauses in one file")

    def _evidence(
        self, head: PrologTerm, body: PrologTerm | None, span: Span
    ) -> Iterator[ProblogClause]:
        literal = self._head(head.args[0]).literal
        value = head.args[1].functor if len(head.args) > 1 else TRUE
        if value not in (TRUE, FALSE, "none"):
            raise unsupported("this evidence", head.span, "its value is true or false")
        if value != "none":
            literal = literal if value == TRUE else literal.negated()
            yield from self._clauses([Head(1, literal)], body, span)

    def _head(self, term: PrologTerm) -> Head:
        probability: Expression = 1
        if term.signature == ("::", 2):
            chance, term = term.args
            if chance.functor == "t":
                raise unsupported(
                    "a parameter to learn", chance.span, "write a number, and run fit"
                )
            probability = self._expression(chance)
        negated = term.signature == NOT
        atom = self._atom(term.args[0] if negated else term)
        return Head(probability, Literal(atom, "=", FALSE if negated else TRUE, span=atom.span))

    def _clauses(
        self, heads: Sequence[Head], body: PrologTerm | None, span: Span
    ) -> list[ProblogClause]:
        clause, clauses = ProblogClause(tuple(heads), (), span), []
        for branch in self._branches(body) if body and clause.certain else [body]:
            goals = branch.split(",") if branch else []
            uses = Counter(variable for goal in goals for variable in goal.variables)
            outside = {*clause.variables, *(variable for variable in uses if uses[variable] > 1)}
            conditions = (c for goal in goals for c in self._conditions(goal, outside, clause))
            if simple := clause._replace(body=tuple(conditions)).simplified():
                clauses.append(simple)
        return clauses

    def _branches(self, goal: PrologTerm) -> list[PrologTerm]:
        """The goal's alternatives: those of `;`, or an equation for each member or number."""
        values: Iterable[PrologTerm]
        if goal.signature == ("member", 2) and goal.args[1].functor == LIST:
            target, values = goal.args[0], goal.args[1].args
            if "|" in goal.args[1].span.text:
                raise unsupported("a list's tail", goal.args[1].span, "list every member")
        elif (
            goal.signature == ("between", 3)
            and isinstance(low := goal.args[0].functor, int)
            and isinstance(high := goal.args[1].functor, int)
        ):
            target = goal.args[2]
            if high - low > self.limits.cases:
                raise self.limits.refusal("cases", "this range has too many numbers", goal.span)
            values = (PrologTerm(number, (), goal.span) for number in range(low, high + 1))
        else:
            return goal.split(";")
        return [PrologTerm("=", (target, value), goal.span) for value in values]

    def _conditions(
        self, goal: PrologTerm, outside: set[Var], clause: ProblogClause
    ) -> list[Condition]:
        """The goal as conditions. `outside` are the variables that the rest of its clause has."""
        functor, args = str(goal.functor), goal.args
        if goal.signature in _TRUE or functor in OUTPUT:
            return []
        if goal.signature in _FALSE:
            return [Comparison(0, "=", 1)]
        if len(args) == 2 and functor in TESTS:
            left, right = map(self._expression, args)
            return [Comparison(left, TESTS[functor], right)]
        if len(args) == 2 and functor in IDENTITIES:
            return [Comparison(self._term(args[0]), IDENTITIES[functor], self._term(args[1]))]
        stem = clause.heads[0].literal.atom.name
        if goal.signature == NOT:
            shared = [variable for variable in goal.variables if variable in outside]
            if len(shared) < len(goal.variables) or args[0].functor in (",", "\\+"):
                return [self._auxiliary(f"{stem}_unless", shared, args[0], clause.span).negated()]
            inner = self._conditions(args[0], outside, clause) or [Comparison(0, "=", 0)]
            return [c.negated() if isinstance(c, Literal) else opposite(c) for c in inner]
        if (branches := self._branches(goal)) != [goal]:
            if branches and functor != ";" and not any(b.args[1].variables for b in branches):
                return [self._enumeration(goal, branches, clause.span)]
            # Each binding of a probabilistic clause's variables is a separate chance.
            shared = [
                variable
                for variable in goal.variables
                if variable in outside
                or (not clause.certain and all(variable in b.variables for b in branches))
            ]
            return [self._auxiliary(f"{stem}_if", shared, goal, clause.span)]
        atom = self._atom(goal)
        return [Literal(atom, span=atom.span)]

    def _enumeration(self, goal: PrologTerm, equations: list[PrologTerm], span: Span) -> Literal:
        """A condition on the facts that list a range or some members. Equal lists share them."""
        values = tuple(self._term(equation.args[1]) for equation in equations)
        if values not in self._enumerations:
            stem = f"from_{values[0]}_to_{values[-1]}" if goal.functor == "between" else "listed"
            name = self._enumerations[values] = self._auxiliary_name(stem.replace("-", "minus"))
            heads = (Head(1, Literal(Atom(name, (value,)))) for value in dict.fromkeys(values))
            self.clauses += (ProblogClause((head,), (), span) for head in heads)
        return Literal(Atom(self._enumerations[values], (self._term(equations[0].args[0]),)))

    def _auxiliary_name(self, stem: str) -> str:
        name = self.new_name(stem)
        self.defined.add(name)
        self.auxiliary.add(name)
        return name

    def _auxiliary(self, stem: str, shared: list[Var], goal: PrologTerm, span: Span) -> Literal:
        """A new predicate that holds where the goal does."""
        literal = Literal(Atom(self._auxiliary_name(stem), tuple(shared)))
        self.clauses.extend(self._clauses([Head(1, literal)], goal, span))
        return literal

    def _atom(self, term: PrologTerm) -> Atom:
        name = term.functor
        if isinstance(name, Var):
            raise unsupported("a variable as a goal", term.span, "write a clause for each goal")
        if name == "!":
            raise unsupported("a cut", term.span, "state with \\+ when the later clauses apply")
        if term.signature == ("@<", 2) and ("@<", 2) not in self.names:
            self.names["@<", 2] = self.new_name("precedes")
        is_word = isinstance(name, str) and (name[:1].isalpha() or _quote(term))
        if not isinstance(name, str) or not (is_word or term.signature in RELATIONS):
            raise unsupported("this goal", term.span, "a predicate is expected here")
        if (key := (name, len(term.args))) not in self.names:
            self.names[key] = self.new_name(f"{name}_{key[1]}") if name in self._taken else name
            self._taken.add(name)
        return Atom(self.names[key], tuple(map(self._term, term.args)), span=term.span)

    def _term(self, term: PrologTerm) -> Constant | Var:
        if term.args or term.functor == LIST:
            what = "a list" if term.functor == LIST else f"the function symbol {term.functor}"
            raise unsupported(what, term.span, "an argument is a name, a number or a variable")
        # To ProbLog, `'a'` beside `a` is another object, so it keeps its quotes.
        return term.span.text if _quote(term) and self._quotings[term.functor] > 1 else term.functor

    def _expression(self, term: PrologTerm) -> Expression:
        if not term.args:
            return CONSTANTS.get(term.functor) or self._term(term)
        first, *rest = map(self._expression, term.args)
        if term.functor in BINARY and len(rest) == 1:
            return Arithmetic(first, str(term.functor), rest[0])
        if term.signature in (("-", 1), ("+", 1)):
            return Arithmetic(0, str(term.functor), first)
        if term.functor in UNARY and not rest:
            return Arithmetic(first, str(term.functor), 0)
        known = f"the known ones are {' '.join([*BINARY, *UNARY])}"
        raise unsupported(f"the function {term.functor}", term.span, known)
