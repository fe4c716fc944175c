"""The lint context: indexes of a program that several checks share, each built on first use."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, TypeVar

from ruledsl.diagnostics import Block, Diagnostic
from ruledsl.program.belief_rules import BeliefRules
from ruledsl.program.model import Program
from ruledsl.program.sorts import implied_tests
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import (
    ActionRule,
    Atom,
    BeliefStatement,
    Calculation,
    Definition,
    Item,
    Literal,
    ObjectDeclaration,
    Reward,
    Statement,
    Var,
    VarDeclaration,
    stated_by,
    terms_of,
)

Body = BeliefStatement | ActionRule | Definition | Item
"""A statement with conditions."""

StatementCache = dict[object, dict[Block, tuple[Body, Any]]]
"""For an editor: each analysis's last result for each block, with the statement that it is for."""

B = TypeVar("B", bound=Body)
S = TypeVar("S", bound=Statement)
T = TypeVar("T")
K = TypeVar("K")


def grouped(things: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for thing in things:
        groups[key(thing)].append(thing)
    return groups


def by_effect(rules: Sequence[ActionRule], indices: Iterable[int]) -> dict[str, list[int]]:
    """For each name, those of the `indices` whose rule has an effect on it."""
    groups: dict[str, list[int]] = defaultdict(list)
    for index in indices:
        for outcome in rules[index].outcomes:
            for effect in outcome.effects:
                group = groups[effect.atom.name]
                if not group or group[-1] != index:
                    group.append(index)
    return dict(groups)


def _calculates_results(body: Body | Reward) -> bool:
    """Whether it may have an expression outside its conditions."""
    if type(body) is ActionRule:
        return Calculation in map(type, body.effects)
    return not isinstance(body, BeliefStatement)


def names_read(body: Body | Reward) -> list[str]:
    if not _calculates_results(body) and not getattr(body, "types", ()):
        names = [one.atom.name for one in body.conditions if type(one) is Literal]
        if len(names) == len(body.conditions):  # by far the commonest
            return names
    return [one.atom.name for one in tests_of(body)]


def tests_of(body: Body | Reward) -> list[Literal]:
    """Its literal conditions, its types, and a test on each variable in an expression."""
    literals = [one for one in body.conditions if isinstance(one, Literal)]
    if len(literals) < len(body.conditions) or _calculates_results(body):
        literals += implied_tests(body)
    literals += getattr(body, "types", ())
    return literals


class LintContext:
    """`path` is the file being checked.

    A check that is not among `hints` may skip its mild findings, which would not be shown.
    `observed` are the names of the facts that a run adds. Only if the file is `running` may a
    finding quote its tables.
    """

    def __init__(
        self,
        program: Program,
        path: str,
        faults: Iterable[Diagnostic] = (),
        cache: StatementCache | None = None,
        hints: Container[str] = (),
        observed: Collection[str] = (),
        running: bool = False,
    ) -> None:
        self.observed, self.running = observed, running
        self.program = program
        self._cache = cache
        self.signatures = program.signatures
        self.path = path
        self.hints = hints
        self._memos: dict[object, Any] = {}
        self.belief_rules = program.belief_rules
        self.action_rules = program.action_rules
        self.definitions = tuple(line for stratum in program.strata for line in stratum)
        # The checks assume that all atoms of one name have the same number of arguments.
        if any(fault.code == "arity" for fault in faults):
            self.belief_rules = BeliefRules(filter(self._has_right_arity, self.belief_rules.rows))
            self.action_rules = tuple(filter(self._has_right_arity, self.action_rules))
            self.definitions = tuple(filter(self._has_right_arity, self.definitions))

    def _has_right_arity(self, body: Body) -> bool:
        atoms = [p.atom for p in (*tests_of(body), *stated_by(body))]
        if isinstance(body, Definition):
            atoms.append(body.head)
        action = body.action if isinstance(body, ActionRule) else None
        return all(len(atom.args) == self.signatures[atom.name].arity for atom in atoms) and (
            not action or len(action.args) == self.program.actions[action.name]
        )

    def memo(self, analysis: Callable[["LintContext"], T]) -> T:
        """The result of an analysis of the whole program, computed once."""
        if analysis not in self._memos:
            self._memos[analysis] = analysis(self)
        result: T = self._memos[analysis]
        return result

    def incremental(self, analysis: Callable[[B], T], bodies: Sequence[B]) -> list[T]:
        """Maps an analysis over the bodies. With a cache, only edited ones are analysed again."""
        if self._cache is None:
            return list(map(analysis, bodies))
        earlier = self._cache.get(analysis, {})
        current = self._cache[analysis] = {}
        results = []
        for body in bodies:
            block = body.span.block
            entry = earlier.get(block)
            # An edit elsewhere can change how an unedited statement is normalised.
            if entry is None or entry[0] is not body:
                entry = body, analysis(body)
            current[block] = entry
            results.append(entry[1])
        return results

    def statements_of(self, kind: type[S]) -> list[S]:
        """The statements of one kind, as written and not normalised."""
        return self._by_kind.get(kind, [])  # type: ignore[return-value]

    @cached_property
    def _by_kind(self) -> dict[type[Statement], list[Statement]]:
        return grouped(self.program.statements, type)

    @cached_property
    def bodies(self) -> tuple[Body, ...]:
        """The belief rules and choices, action rules, definitions and items, in that order."""
        return *self.belief_rules.rows, *self.action_rules, *self.definitions, *self.program.items

    @cached_property
    def names(self) -> list[list[str]]:
        """The names that each of `bodies` reads."""
        return self.incremental(names_read, self.bodies)

    @cached_property
    def with_related_conditions(self) -> list[Body]:
        """The few bodies whose conditions could contradict or imply each other."""
        bounded = {n for n, s in self.signatures.items() if s.closed and not s.yes_no}
        bounded |= {name for name, kind in self.program.defined.items() if kind == "count"}

        tests = (one for body in self.bodies for one in body.conditions if one.op != "=")
        narrowed = (
            {one.atom.name for one in tests if isinstance(one, Literal)} if bounded else set()
        )
        narrowed &= bounded

        def narrows_domain(body: Body) -> bool:
            for one in body.conditions:
                if one.op != "=" and type(one) is Literal and one.atom.name in narrowed:
                    return True
            return False

        repeating = self.incremental(_may_repeat, self.bodies)
        return [
            body
            for body, repeats, names in zip(self.bodies, repeating, self.names, strict=True)
            if repeats or (not narrowed.isdisjoint(names) and narrows_domain(body))
        ]

    @property
    def concluding(self) -> dict[str, BeliefRules]:
        """The belief rules that conclude each name."""
        return self.belief_rules.by_name

    @cached_property
    def with_exceptions(self) -> dict[str, BeliefRules]:
        """`concluding`, without the names that combine `causes`, where no rule overrides."""
        return {name: rules for name, rules in self.concluding.items() if name not in self.caused}

    @cached_property
    def caused(self) -> set[str]:
        """The names that combine `causes`."""
        return {name for name, way in self.program.combine.items() if way == "causes"}

    @cached_property
    def defining(self) -> dict[str, list[Definition]]:
        """The lines that define each name."""
        return dict(grouped(self.definitions, lambda line: line.head.name))

    @cached_property
    def changing(self) -> dict[str, list[ActionRule]]:
        """The action rules that have an effect on each name."""
        rules = self.action_rules
        groups = by_effect(rules, range(len(rules)))
        return {name: [rules[index] for index in group] for name, group in groups.items()}

    @cached_property
    def conditions(self) -> list[Literal]:
        return [test for body in self.bodies for test in tests_of(body)]

    @cached_property
    def reads(self) -> Counter[str]:
        """How many conditions read each name, those of rewards included."""
        return Counter(chain(*self.names, *map(names_read, self.program.rewards)))

    @cached_property
    def heads(self) -> list[Literal]:
        """Every conclusion and effect."""
        outcomes = (outcome for rule in self.action_rules for outcome in rule.outcomes)
        return [
            *self.belief_rules.conclusions,
            *[effect for outcome in outcomes for effect in outcome.effects],
            *[item.effect for item in self.program.items],
        ]

    @cached_property
    def fact_literals(self) -> list[Literal]:
        """Every literal of a fact."""
        percepts = (percept for fact in self.program.facts for percept in fact.alternatives)
        return [literal for percept in percepts for literal in percept.literals]

    @cached_property
    def literals(self) -> list[Literal]:
        return [*self.fact_literals, *self.heads, *self.conditions]

    @cached_property
    def actions(self) -> list[Atom]:
        """Every rule's and item's action."""
        acting: tuple[ActionRule | Item, ...] = (*self.action_rules, *self.program.items)
        return [body.action for body in acting if body.action]

    @cached_property
    def given(self) -> set[str]:
        """The names that occur in facts and loaded tables."""
        return {one.atom.name for one in self.fact_literals} | {t.name for t in self.program.tables}

    @cached_property
    def declared(self) -> set[str]:
        """The names that a `var`, `define`, `item`, `load` or `observable` line introduces."""
        return {
            *(line.atom.name for line in self.statements_of(VarDeclaration)),
            *self.program.defined,
            *self.program.observable,
            *(item.name for item in self.program.items),
            *(table.name for table in self.program.tables),
        }

    @cached_property
    def written_objects(self) -> Collection[Constant]:
        """The objects that the rule files name. Those of tables may be very many."""
        if not self.program.tables:
            return self.program.objects
        statements = self.program.statements
        terms = {term for one in statements for term in terms_of(one)}
        terms.update(
            name for line in self.statements_of(ObjectDeclaration) for name in line.objects
        )
        named: set[Any] = {term for term in terms if not isinstance(term, Var)}
        return named and named.intersection(self.program.objects)

    def loaded(self, constants: set[Any]) -> set[Constant]:
        """Those of the constants that a loaded table has as an argument."""
        columns = (column for table in self.program.tables for column in table.arguments)
        return {
            value for one in columns if constants for value in constants.intersection(one.values)
        }

    @cached_property
    def loaded_objects(self) -> set[Constant]:
        """The constants in loaded tables. These may be private, so no message quotes one."""
        columns = (column for table in self.program.tables for column in table.columns)
        return {value for column in columns for value in column.values}

    @cached_property
    def has_arguments(self) -> bool:
        signatures = self.signatures.values()
        return any(s.arity for s in signatures) or any(self.program.actions.values())


def _may_repeat(body: Body) -> bool:
    """Whether two conditions may test the same atom, or compare the same terms."""
    seen: dict[str, Literal | None] = {}
    compared = False
    for one in body.conditions:
        if not isinstance(one, Literal):
            if compared or one.left == one.right:
                return True
            compared = True
        elif (name := one.atom.name) not in seen:
            seen[name] = one
        elif (earlier := seen[name]) is None or earlier.atom.args == one.atom.args:
            return True
        else:
            seen[name] = None
    return False
