"""Checks that a name has one role: defined, concluded by belief rules, or part of the state."""

from collections.abc import Iterable, Iterator, Mapping

from ruledsl.diagnostics import Diagnostic, Span
from ruledsl.syntax.tree import (
    ActionRule,
    BeliefChoice,
    BeliefRule,
    Definition,
    Fact,
    Item,
    Literal,
    Load,
    Reward,
    Statement,
    stated_by,
    terms_of,
)

_VERBS = {
    Fact: "given",
    Load: "given",
    BeliefRule: "concluded",
    BeliefChoice: "concluded",
    ActionRule: "changed",
    Item: "changed",
}
_USERS = {Definition: "a definition", Reward: "a reward"}


def role_faults(
    statements: Iterable[Statement], defined: Mapping[str, str], concluded: Mapping[str, Span]
) -> Iterator[Diagnostic]:
    """`concluded` holds a place where each name is concluded."""
    items: dict[str, Item] = {}
    deictic = "the" in defined.values()
    for statement in statements:
        if defined:
            for name, span in _set_by(statement):
                if name in defined:
                    message = f"{name} is defined, so it cannot be {_VERBS[type(statement)]}"
                    hint = "state what its definition reads, or add another define line"
                    yield Diagnostic("defined-atom", message, span, hint)
        if deictic and isinstance(statement, Fact):
            for term in terms_of(statement):
                if isinstance(term, str) and defined.get(term) == "the":
                    message = f"{term} stands for whichever object fits, so a fact cannot name it"
                    yield Diagnostic(
                        "defined-atom", message, statement.span, "name the object itself"
                    )
        if concluded and isinstance(statement, ActionRule | Item | Definition | Reward):
            reads = [(c.atom.name, c.span) for c in statement.conditions if isinstance(c, Literal)]
            for name, span in reads + _set_by(statement):
                if name in concluded:
                    yield _concluded(name, span, statement, concluded[name])
        if (
            isinstance(statement, Item)
            and (first := items.setdefault(statement.name, statement)) != statement
        ):
            message = f"the item {statement.name} already names another rule"
            related = ((first.span, "this one"),)
            yield Diagnostic("redefined", message, statement.span, "rename one", related=related)


def _set_by(statement: Statement) -> list[tuple[str, Span]]:
    name = statement.name if isinstance(statement, Item | Load) else None
    named = [] if name is None else [(name, statement.span)]
    return named + [(literal.atom.name, literal.span) for literal in stated_by(statement)]


def _concluded(name: str, span: Span, statement: Statement, conclusion: Span) -> Diagnostic:
    user = _USERS.get(type(statement), "an action rule")
    message = f"belief rules conclude {name}, so {user} cannot use it"
    hint = f"a belief is no part of the state; for what follows from it, write define {name} := ..."
    return Diagnostic(
        "belief-in-state", message, span, hint, related=((conclusion, "concluded here"),)
    )
