"""Actions and observations as arguments, and a predicted state as facts for belief rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from attrs import evolve

from ruledsl.diagnostics import Diagnostic
from ruledsl.program.build import with_facts
from ruledsl.program.model import Program, Signature
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE
from ruledsl.syntax.tree import Atom, Fact, Literal, Percept, Query, Term, Var

if TYPE_CHECKING:
    from ruledsl.dynamics.distribution import Distribution
    from ruledsl.dynamics.prediction import Event


class See(str):
    """An observation among the actions: `do=["listen", See("Heard = left"), "listen"]`."""

    __slots__ = ()


def as_events(texts: Iterable[str]) -> list[Event]:
    return [("see" if isinstance(text, See) else "do", str(text)) for text in texts]


def missing_first_state(program: Program) -> Iterator[Diagnostic]:
    """A warning if there are no facts, though the action rules plainly expect some."""
    if program.facts or program.tables:
        return
    rules, signatures = program.action_rules, program.signatures
    supplied = {e.atom.name for rule in rules for e in rule.effects if e.value != FALSE}
    supplied.update(item.name for item in program.items)
    for one in (c for rule in rules for c in rule.conditions if isinstance(c, Literal)):
        name = one.atom.name
        if name in program.defined or name in program.concluded or one.value == FALSE:
            continue
        if not signatures[name].yes_no or name not in supplied:
            lack = "is false" if signatures[name].yes_no else "has no value"
            message = f"no first state is given, so {printer.name(name)} {lack}"
            hint = "state what holds at first with --given FACT, or as facts in the file"
            yield Diagnostic("no-first-state", message, one.span, hint, "warning")
            return


def in_state(program: Program, state: Distribution, asked: Iterable[str] = ()) -> Program:
    """The program with the state as its facts.

    Definitions cannot read uncertain facts, so then those that belief rules read, or that are
    `asked` about, become facts too, with their chances in the state.
    """
    facts = state.facts()
    if program.defined and any(fact.alternatives[0].probability < 1 for fact in facts):
        read = [c for r in program.belief_rules for c in r.conditions if isinstance(c, Literal)]
        negated = {*asked, *(literal.atom.name for literal in read if literal.value == FALSE)}
        names = {*negated, *(literal.atom.name for literal in read)}
        for name in filter(names.__contains__, program.defined):
            facts += _defined_facts(program.signatures[name], state, name in negated)
        program = evolve(program, strata=(), defined={})
    return with_facts(program, facts)


def _defined_facts(signature: Signature, state: Distribution, negated: bool) -> Iterator[Fact]:
    """A defined name's instances as facts. The many false ones are left out unless `negated`."""
    places = tuple(Var(f"x{place}") for place in range(signature.arity))
    values: tuple[Term, ...] = (TRUE, FALSE)[: 1 + negated] if signature.yes_no else (Var("v"),)
    alternatives: dict[Atom, list[Percept]] = defaultdict(list)
    for value in values:
        literal = Literal(Atom(signature.name, places), "=", value)
        variables = tuple(term for term in literal.terms if isinstance(term, Var))
        for binding, chance in state.bindings(Query((literal,), variables)):
            ground = literal.bind(binding)
            alternatives[ground.atom].append(Percept(chance, (ground,)))
    return (Fact(tuple(percepts)) for percepts in alternatives.values())
