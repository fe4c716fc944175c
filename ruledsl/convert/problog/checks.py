"""Checks that refuse the programs for which rules would not give ProbLog's answers."""

from collections import defaultdict
from collections.abc import Iterator

from ruledsl.convert.errors import fault
from ruledsl.convert.problog.builtins import IDENTITIES, UNSUPPORTED
from ruledsl.convert.problog.clauses import Head, ProblogClause, ProblogProgram, unsupported
from ruledsl.convert.problog.modes import unsafe_goals
from ruledsl.convert.problog.tabling import Tabling
from ruledsl.convert.problog.terms import PrologTerm
from ruledsl.diagnostics import did_you_mean
from ruledsl.program.logic import opposite
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import Comparison, Literal

StatedNumbers = dict[object, set[tuple[object, bool]]]
"""For each argument of a predicate, the whole numbers in its heads, and whether each is a float."""


def check(program: ProblogProgram) -> None:
    _check_defined(program)
    _check_modes(program)
    _check_floats(program)


def _check_defined(program: ProblogProgram) -> None:
    """As in ProbLog, a predicate without clauses is an error if a goal leads to it."""
    unread = dict(program.reads)
    pending = [one for goal in program.goals for one in (goal.heads[0].literal, *goal.literals)]
    for literal in pending:
        name = literal.atom.name
        if name not in program.defined and name not in program.relations:
            spelt, arity = next(key for key, given in program.names.items() if given == name)
            if (spelt, arity) in UNSUPPORTED:
                hint = "rules have tests, arithmetic, call, forall, member and between"
                raise unsupported(f"the built-in {spelt}/{arity}", literal.span, hint)
            if not program.unknown_fails:
                hint = did_you_mean(name, program.defined, "define it, or check its arguments")
                raise fault("problog", f"{spelt}/{arity} has no clauses", literal.span, hint)
        pending += unread.pop(name, ())


def _check_modes(program: ProblogProgram) -> None:
    goals = program.written_goals
    for clause, goal, variable in unsafe_goals(program.written, goals) if goals else ():
        name = variable.name.partition("#")[0]
        if goal is None:
            message = f"{name} may be unbound here, and a probabilistic clause must be ground"
            raise fault("problog", message, clause.span, f"add a goal that binds {name}")
        parts = (part for part in program.clauses if part.span == clause.span)
        if goal.functor != "\\==" or not all(_only_prunes(part, program) for part in parts):
            message = f"{name} may be unbound when this goal is reached, and rules have no order"
            raise fault("problog", message, goal.span, f"put it after a goal that binds {name}")


def _is_definite(clause: ProblogClause) -> bool:
    parts = clause.heads[0].literal, *clause.body
    return clause.certain and all(isinstance(c, Literal) and c.value == TRUE for c in parts)


def _only_prunes(clause: ProblogClause, program: ProblogProgram) -> bool:
    """Whether the head follows anyway where an inequality fails (Sagiv's uniform containment)."""
    definite = list(filter(_is_definite, program.clauses))
    for test in (c for c in clause.body if isinstance(c, Comparison) and c.op == "!="):
        body = tuple(opposite(c) if c is test else c for c in clause.body)
        if equal := clause._replace(body=body).simplified():
            frozen = equal.bind({variable: f"#{variable.name}" for variable in equal.variables})
            holding = (literal for literal in frozen.literals if literal.value == TRUE)
            facts = (ProblogClause((Head(1, one),), (), clause.span) for one in holding)
            heads = tuple(head.literal for head in frozen.heads)
            tabling = Tabling(program, [*definite, *facts])
            if not tabling.solutions(ProblogClause((), heads, clause.span)):
                return False
    return True


def _check_floats(program: ProblogProgram) -> None:
    """In ProbLog `2.0` does not unify with `2`, and in rules they are one number."""
    stated: StatedNumbers = defaultdict(set)
    for atom in (atom for clause in program.written for atom in clause.atoms):
        for place, argument in enumerate(atom.args):
            if isinstance(argument.functor, int):
                stated[atom.signature, place].add((argument.functor, _is_float(argument)))
    asked = [atom for goal in program.written_goals for atom in goal.atoms]
    for body in (*asked, *(clause.body for clause in program.written if clause.body)):
        for argument in _mismatched(body, stated):
            message = "ProbLog tells a number such as 2.0 from 2 here, and rules do not"
            hint = "write whole numbers without a point, and divide them with //"
            raise fault("problog", message, argument.span, hint)


def _mismatched(body: PrologTerm, stated: StatedNumbers) -> Iterator[PrologTerm]:
    """The terms that are unified with an equal number, of which only one is a float."""
    floats = set()
    for goal in body.walk():
        for place, one in enumerate(goal.args):
            numbers = stated.get((goal.signature, place), ())
            computed = one.functor in floats and not all(is_float for _, is_float in numbers)
            if computed or (one.functor, not _is_float(one)) in numbers:
                yield one
        if len(goal.args) == 2 and goal.functor in ("is", *IDENTITIES):
            left, right = goal.args
            if left.variables and _is_float(right):
                floats.add(left.functor)
            elif isinstance(left.functor, int) and _is_float(left) < _is_float(right):
                yield left


def _is_float(term: PrologTerm) -> bool:
    """Whether a number or an expression is surely a float."""
    if isinstance(term.functor, int | float):
        return not term.span.text.lstrip("- ").strip("'\"").isdigit()
    keeps_floats = term.functor in ("+", "-", "*")
    return term.functor in ("/", "float") or (keeps_floats and any(map(_is_float, term.args)))
