"""Checks that a name has one role: defined, concluded by belief rules, or part of the state."""

from collections.abc import Container, Iterable, Iterator, Mapping

from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.tree import (
    ActionRule,
    BeliefChoice,
    BeliefRule,
    BeliefStatement,
    Definition,
    Fact,
    Item,
    Literal,
    Quantified,
    Reward,
    Statement,
    as_written,
    expressions_of,
    readings_in,
    reads,
    stated_by,
    terms_of,
)

_VERBS = {
    Fact: "given",
    BeliefRule: "concluded",
    BeliefChoice: "concluded",
    ActionRule: "changed",
    Item: "changed",
}
_USERS = {Definition: "a definition", Reward: "a reward"}


def role_faults(
    statements: Iterable[Statement],
    defined: Mapping[str, str],
    concluded: Mapping[str, Span],
    unchained: Container[str] = (),
) -> Iterator[Diagnostic]:
    """`concluded` holds a place where each name is concluded."""
    items: dict[str, Item] = {}
    deictic = "the" in defined.values()
    for statement in statements:
        if defined:
            for name, span in _set_by(statement):
                if name in defined:
                    yield _defined(name, span, _VERBS[type(statement)])
        if deictic and isinstance(statement, Fact):
            for term in terms_of(statement):
                if isinstance(term, str) and defined.get(term) == "the":
                    message = f"{term} stands for whichever object fits, so a fact cannot name it"
                    yield Diagnostic(
                        "defined-atom", message, statement.span, "name the object itself"
                    )
        for name, span, user in _state_uses(statement, unchained) if concluded else ():
            if name in concluded:
                yield _concluded(name, span, user, concluded[name])
        if (
            isinstance(statement, Item)
            and (first := items.setdefault(statement.name, statement)) != statement
        ):
            message = f"the item {statement.name} already names another rule"
            related = ((first.span, "this one"),)
            yield Diagnostic("redefined", message, statement.span, "rename one", related=related)


def loaded_faults(loaded: Mapping[str, Span], defined: Container[str]) -> Iterator[Diagnostic]:
    return (_defined(name, span, "given") for name, span in loaded.items() if name in defined)


def state_names(statements: Iterable[Statement]) -> dict[str, str]:
    """The names that belief rules may not conclude, even unchained, each with what uses it."""
    return {
        name: user
        for statement in statements
        for name, _, user in _state_uses(statement, ())
        if user == "a type" or not isinstance(statement, BeliefStatement)
    }


def _defined(name: str, span: Span, verb: str) -> Diagnostic:
    hint = "state what its definition reads, or add another define line"
    return Diagnostic("defined-atom", f"{name} is defined, so it cannot be {verb}", span, hint)


def _set_by(statement: Statement) -> list[tuple[str, Span]]:
    named = [(statement.name, statement.span)] if isinstance(statement, Item) else []
    return named + [(literal.atom.name, literal.span) for literal in stated_by(statement)]


def _state_uses(statement: Statement, unchained: Container[str]) -> Iterator[tuple[str, Span, str]]:
    """Each name that a statement takes to be a fact or part of the state; where; and what does."""
    if isinstance(statement, Quantified) and statement.types:
        yield from ((one.atom.name, one.span, "a type") for one in statement.types)
    if isinstance(statement, BeliefStatement):
        for condition in statement.conditions:
            if type(condition) is not Literal:
                user = (
                    "a condition with _"
                    if isinstance(as_written(condition), Literal)
                    else "an expression"
                )
                places = reads([as_written(condition)])
                yield from (
                    (c.atom.name, c.span, user) for c in places if c.atom.name not in unchained
                )
    elif isinstance(statement, ActionRule | Item | Definition | Reward):
        user = _USERS.get(type(statement), "an action rule")
        read = [
            *reads(map(as_written, statement.conditions)),
            *readings_in(*expressions_of(statement)),
        ]
        yield from ((one.atom.name, one.span, user) for one in read)
        yield from ((name, span, user) for name, span in _set_by(statement))


def _concluded(name: str, span: Span, user: str, conclusion: Span) -> Diagnostic:
    message = f"belief rules conclude {name}, so {user} cannot use it"
    hint = f"a belief is no part of the state; for what follows from it, write define {name} := ..."
    if user in ("a definition", "a condition with _"):
        hint += (
            f"\nif {name} is uncertain, read it in a belief rule; for at least two of several,"
            "\nwrite forall distinct x y. Failed(x) & Failed(y) -> Trip, and combine Trip: causes"
        )
    return Diagnostic(
        "belief-in-state", message, span, hint, related=((conclusion, "concluded here"),)
    )
