"""The views of a program that several checks share. Each is made once, on first use."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.diagnostics import Diagnostic
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    BeliefRule,
    Definition,
    Item,
    Literal,
    Rule,
    Statement,
    Term,
    VarDeclaration,
    stated_by,
)

Body = Rule | Definition | Item
"""A statement with conditions."""

StatementCache = dict[object, tuple[tuple[Body, ...], dict[int, Any]]]
"""What each view made of the bodies, by their ids. Holding the bodies keeps those ids theirs."""

S = TypeVar("S", bound=Statement)
T = TypeVar("T")
K = TypeVar("K")


def grouped(things: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return groups


def by_effect(rules: Iterable[ActionRule]) -> dict[str, list[ActionRule]]:
    groups: dict[str, list[ActionRule]] = defaultdict(list)
    for rule in rules:
        for outcome in rule.outcomes:
            for effect in outcome.effects:
                own = groups[effect.atom.name]
                if not own or own[-1] is not rule:
                    own.append(rule)
    return dict(groups)


class LintContext:
    """`path` is the file being checked. Without `hints`, a check may skip its mild findings."""

    def __init__(
        self,
        program: Program,
        path: str,
        faults: Iterable[Diagnostic] = (),
        memory: StatementCache | None = None,
    ) -> None:
        self.program = program
        self._memory = {} if memory is None else memory
        self.signatures = program.signatures
        self.path = path
        self.hints = False
        self._views: dict[object, Any] = {}
        self.belief_rules = program.belief_rules
        self.action_rules = program.action_rules
        self.definitions = tuple(line for stratum in program.strata for line in stratum)
        # Atoms of one name can be matched only if they have as many arguments.
        if any(fault.code == "arity" for fault in faults):
            self.belief_rules = tuple(filter(self._well_formed, self.belief_rules))
            self.action_rules = tuple(filter(self._well_formed, self.action_rules))
            self.definitions = tuple(filter(self._well_formed, self.definitions))

    def _well_formed(self, body: Body) -> bool:
        atoms = [p.atom for p in (*body.conditions, *stated_by(body)) if isinstance(p, Literal)]
        if isinstance(body, Definition):
            atoms.append(body.head)
        action = body.action if isinstance(body, ActionRule) else None
        return all(len(atom.args) == self.signatures[atom.name].arity for atom in atoms) and (
            not action or len(action.args) == self.program.actions[action.name]
        )

    def shared(self, view: Callable[["LintContext"], T]) -> T:
        """A view that the checks of one module share."""
        if view not in self._views:
            self._views[view] = view(self)
        made: T = self._views[view]
        return made

    def each(self, view: Callable[[Body], T]) -> dict[int, T]:
        """A view of each body alone, by its id. After an edit, only new bodies are looked at."""
        known = self._memory[view][1] if view in self._memory else {}
        made = {
            key: known[key] if key in known else view(body)
            for key, body in zip(map(id, self.bodies), self.bodies, strict=True)
        }
        self._memory[view] = self.bodies, made
        return made

    def written(self, kind: type[S]) -> list[S]:
        """The statements of one kind, as the files have them."""
        return self._by_kind.get(kind, [])  # type: ignore[return-value]

    @cached_property
    def _by_kind(self) -> dict[type[Statement], list[Statement]]:
        return grouped(self.program.statements, type)

    @cached_property
    def bodies(self) -> tuple[Body, ...]:
        return *self.belief_rules, *self.action_rules, *self.definitions, *self.program.items

    @cached_property
    def names(self) -> dict[int, list[str]]:
        """The names that each body reads, by its id. Most checks need look no deeper."""
        return self.each(_names)

    @cached_property
    def changes(self) -> dict[int, set[tuple[str, tuple[Term, ...]]]]:
        """The name and arguments of each atom that a body's effects change, by its id."""
        return self.each(_changes)

    @cached_property
    def knotted(self) -> list[Body]:
        """The few bodies whose conditions could clash, or imply each other."""
        bounded = {n for n, s in self.signatures.items() if s.closed and not s.yes_no}
        bounded |= {name for name, kind in self.program.defined.items() if kind == "count"}

        def excludes(body: Body) -> bool:
            literals = (one for one in body.conditions if type(one) is Literal)
            return any(one.op != "=" and one.atom.name in bounded for one in literals)

        repeating, names = self.each(_repeats), self.names
        return [
            body
            for body in self.bodies
            if repeating[id(body)] or (not bounded.isdisjoint(names[id(body)]) and excludes(body))
        ]

    @cached_property
    def concluding(self) -> dict[str, list[BeliefRule]]:
        """The belief rules about each name."""
        return dict(grouped(self.belief_rules, lambda rule: rule.conclusion.atom.name))

    @cached_property
    def changing(self) -> dict[str, list[ActionRule]]:
        """The action rules that have an effect on each name."""
        return by_effect(self.action_rules)

    @cached_property
    def conditions(self) -> list[Literal]:
        return [c for body in self.bodies for c in body.conditions if type(c) is Literal]

    @cached_property
    def reads(self) -> Counter[str]:
        """How many conditions read each name."""
        return Counter(chain.from_iterable(self.names.values()))

    @cached_property
    def results(self) -> list[Literal]:
        """Every conclusion and effect."""
        outcomes = (outcome for rule in self.action_rules for outcome in rule.outcomes)
        return [
            *[rule.conclusion for rule in self.belief_rules],
            *[effect for outcome in outcomes for effect in outcome.effects],
            *[item.effect for item in self.program.items],
        ]

    @cached_property
    def stated(self) -> list[Literal]:
        """Every literal of a fact."""
        percepts = (percept for fact in self.program.facts for percept in fact.alternatives)
        return [literal for percept in percepts for literal in percept.literals]

    @cached_property
    def literals(self) -> list[Literal]:
        return [*self.stated, *self.results, *self.conditions]

    @cached_property
    def actions(self) -> list[Atom]:
        """Every rule's and item's action."""
        acting: tuple[ActionRule | Item, ...] = (*self.action_rules, *self.program.items)
        return [body.action for body in acting if body.action]

    @cached_property
    def given(self) -> set[str]:
        """The names that facts and tables speak of."""
        return {one.atom.name for one in self.stated} | {t.name for t in self.program.tables}

    @cached_property
    def declared(self) -> set[str]:
        """The names that a `var`, `define`, `item` or `load` line introduces."""
        return {
            *(line.atom.name for line in self.written(VarDeclaration)),
            *self.program.defined,
            *(item.name for item in self.program.items),
            *(table.name for table in self.program.tables),
        }

    @cached_property
    def loaded_objects(self) -> set[Constant]:
        """Cells of other files: a message must never quote one."""
        columns = (column for table in self.program.tables for column in table.arguments)
        return {value for column in columns for value in column.values}

    @cached_property
    def has_arguments(self) -> bool:
        signatures = self.signatures.values()
        return any(s.arity for s in signatures) or any(self.program.actions.values())


def _names(body: Body) -> list[str]:
    return [one.atom.name for one in body.conditions if type(one) is Literal]


def _changes(body: Body) -> set[tuple[str, tuple[Term, ...]]]:
    effects = body.effects if isinstance(body, ActionRule) else ()
    return {(effect.atom.name, effect.atom.args) for effect in effects}


def _repeats(body: Body) -> bool:
    """Whether two conditions may test one thing."""
    seen: dict[str, Literal | None] = {}
    compared = False
    for one in body.conditions:
        if type(one) is not Literal:
            if compared or one.terms[0] == one.terms[1]:
                return True
            compared = True
        elif (name := one.atom.name) not in seen:
            seen[name] = one
        elif (earlier := seen[name]) is None or earlier.atom.args == one.atom.args:
            return True
        else:
            seen[name] = None
    return False
