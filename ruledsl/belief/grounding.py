"""Grounding by semi-naive forward chaining: from rules and facts to the ground net.

Only the variables and instances that the facts can reach are made.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import combinations
from typing import cast

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.facts import COMPOUND, FactBase, Sources
from ruledsl.belief.net import InstanceBlock, Net, RuleInstances
from ruledsl.belief.propositions import (
    ALWAYS,
    EQUAL,
    NEVER,
    OPS,
    YES_NO,
    Arguments,
    AtomKey,
    Indicators,
    LiteralColumns,
    Thresholds,
    VariableIndex,
)
from ruledsl.belief.rulebook import RelationView, Rulebook, RuleQuery, compile_rules
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.match.fixpoint import saturate
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds, relation_for
from ruledsl.match.query import OBJECTS, WORLD, Bindings, ConjunctiveQuery, check_instances
from ruledsl.match.relation import GrowingRelation, Relation
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE, TRUE, Constant
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal, Var

Inputs = Mapping[Atom, Sequence[Constant]]
"""The variables that a table's rows may give, each with the values that they give it."""


@collector_paused()
def ground(
    program: Program,
    rulebook: Rulebook | None = None,
    inputs: Inputs | None = None,
    folded: Collection[str] = (),
) -> Net:
    """The program's ground net. A `rulebook` from an earlier net saves compiling the rules.

    The `folded` names, which must be `foldable`, get no variables: matching alone tests them.
    """
    rulebook, inputs = compile_rules(program, rulebook), inputs or {}
    chaining = ForwardChaining(program, rulebook, inputs)
    facts, (instances, head_rows) = chaining.facts, _instances(chaining, folded)
    atoms, domain = _variables(chaining, inputs, folded)
    sources = Sources(facts, atoms)

    conclusions, conditions = _table_literals(rulebook, facts, atoms)
    blocks = [
        (block, _block_literals(block, head_rows.pop(number), atoms, facts))
        for number, block in instances.blocks.items()
    ]
    concluded = np.zeros(len(atoms), np.bool_)
    for part in (conclusions, *(literals[0] for _, literals in blocks)):
        concluded[part.variables] = True
    input_mask, input_values = _inputs(atoms, inputs)
    mentions = [conclusions, conditions, input_values, *sources.mentions()]
    mentions += (part for _, literals in blocks for part in literals)
    indicators = Indicators(
        domain, chaining.domains.lists(), concluded, mentions, chaining.constants, program.limits
    )
    thresholds = Thresholds.of(indicators)
    sources.seed(indicators, thresholds)

    failed = _failed_definitions(rulebook, facts.matcher, chaining.world)
    heads = [indicators.propositions(conclusions)]
    bodies = [_table_conditions(rulebook, indicators.propositions(conditions), failed)]
    for block, (conclusion, *tests) in blocks:
        head, body = (
            indicators.propositions(conclusion),
            _block_conditions(block, indicators, tests),
        )
        if (void := head <= NEVER).any():
            head, body = _undeclared_values(
                block, program, indicators, conclusion, head, body, void
            )
        heads.append(head)
        bodies.append(body)
    sizes, items = (joined([body[part] for body in bodies]) for part in (0, 1))
    causes = atoms.named(program.combining("causes"))
    if program.unchained:
        read = indicators.variable[items >> 1]
        unstated = (atoms.named(program.unchained) & ~sources.mask & ~input_mask)[read]
        items = np.where(unstated, np.where(causes[read] & (items & 1 == 1), ALWAYS, NEVER), items)
    if program.intervened:
        targets = [atoms.find(atom) for atom in program.intervened]
        dropped = np.isin(indicators.variable[joined(heads) >> 1], targets)
        sizes, items = sizes + dropped, np.insert(items, sizes.cumsum()[dropped], NEVER)
    loosely_matched = any(map(_binds_values, instances.blocks.values())) or (
        bool(program.unchained or causes.any()) and bool((items & 1).any())
    )
    return Net(
        facts.matcher,
        chaining.world,
        atoms,
        indicators,
        thresholds,
        sources,
        input_mask,
        instances,
        joined(heads),
        Ragged.sized(sizes, items),
        all_live=not (
            len(failed) or facts.compound or inputs or loosely_matched or program.intervened
        ),
    )


def ground_in_full(
    program: Program,
    rulebook: Rulebook | None = None,
    inputs: Inputs | None = None,
    folded: Collection[str] = (),
) -> Net:
    """As `ground`, with the rules for every value that an uncertain fact leaves open.

    After `0.7: Color = red`, nothing supports `Color = blue`, so grounding drops the rules that
    ask for it. Bayes' rule gives blue a share of the rest, so it needs them.
    """
    net = ground(program, rulebook, inputs, folded)
    facts = (program.facts[number] for number in net.sources.facts.compound)
    variables = {atom: net.atoms.find(atom) for fact in facts for atom in variables_of(fact)}
    loose = {
        atom: [value for value in net.values(variable) if value is not None]
        for atom, variable in variables.items()
        if net.sources.lower[net.propositions(variable)].sum() < 1 - TOLERANCE
    }
    return ground(program, net.rulebook, {**loose, **(inputs or {})}, folded) if loose else net


def foldable(program: Program, rulebook: Rulebook) -> set[str]:
    """The loaded names that are certain, and that only rules with logical variables read."""
    names = {table.name for table in program.tables} - program.concluded - rulebook.related.keys()
    names -= {table.name for table in program.tables if table.probabilities is not None}
    names -= {literal.atom.name for fact in program.facts for literal in fact.literals}
    literals = (literal for query in rulebook.queries for literal in query.literals)
    return names - {one.atom.name for one in literals if isinstance(one.value, Var)}


def datalog_closure(program: Program, rulebook: Rulebook) -> ForwardChaining | None:
    """The least fixed point, if the program is plain Datalog, and otherwise None.

    With certain rules and facts only, whatever is reached is true, so no net is needed.
    """
    if len(rulebook.queries) < len(program.belief_rules) or (rulebook.probabilities < 1).any():
        return None
    if program.combine or program.unchained:
        return None
    for query in rulebook.queries:
        conclusion = query.rule.conclusion
        for literal in (conclusion, *query.literals):
            positive = literal.value == TRUE and program.signatures[literal.atom.name].yes_no
            concluded = literal.atom.name in program.concluded
            if not positive and (concluded or isinstance(literal.value, Var)):
                return None
    chaining = ForwardChaining(program, rulebook, {})
    facts = chaining.facts
    if facts.compound or any(map(facts.uncertain_at, rulebook.relational)):
        return None
    if not all(facts.stated(name).all_true for name in program.concluded):
        return None
    for _ in chaining.matches():
        pass
    return chaining


class ForwardChaining:
    """Finds each relational name's variables: its sources first, then those that rules conclude.

    The conclusions of ground rules are taken as reached, so some instances found may be dead.
    """

    def __init__(self, program: Program, rulebook: Rulebook, inputs: Inputs) -> None:
        self.program, self.rulebook = program, rulebook
        self.constants, self.domains = rulebook.symbols()
        self.facts = FactBase(Matcher(program, self.constants))
        self.world = self.facts.world()
        self._joins = [
            ConjunctiveQuery(query.goals, self.constants, program.limits, query.rule.span)
            for query in rulebook.queries
        ]
        keys = (key for join in self._joins for key in join.keys if isinstance(key, RelationView))
        if any(OBJECTS in join.keys for join in self._joins):
            self.constants.ids((*program.objects, *sorted(program.unnamed)))
        views = dict.fromkeys([*map(RelationView, rulebook.relational), *keys])
        given: dict[str, list[Atom]] = defaultdict(list)
        for atom in inputs:
            if atom.name in rulebook.relational:
                given[atom.name].append(atom)
        self.fixed = {view: self._stated(view) for view in views}
        seeds = list(self._seeds(given, inputs))
        concluded = self.program.concluded.intersection(rulebook.relational)
        for name in concluded:
            self.domains.number(self.program.signatures[name])

        # No constant is added from here on, so their count can be the radix of every key.
        self.growing: dict[Hashable, GrowingRelation] = {}
        self.narrower: dict[str, list[RelationView]] = defaultdict(list)
        for view in views:
            chained = view.op is None or view.name not in program.unchained
            if (view.name in concluded and chained) or view.name in given:
                self._make_growing(view)
        for name, rows, sources_too in seeds:
            self._add(name, rows, sources_too)

    def _stated(self, view: RelationView) -> Relation:
        stated = self.facts.stated(view.name)
        if view.op is None:
            return stated.arguments
        if view.value is None:
            return self.facts.possible(view.name)
        bound = self.constants.ids([view.value])
        if stated.all_true and self.constants.test(np.zeros(1, int), view.op, bound)[0]:
            return stated.arguments
        passing = self.constants.test(stated.values, view.op, bound)
        possible = np.where(passing, stated.chances > 0, stated.chances < 1)
        possible |= stated.values == COMPOUND
        return stated.arguments if possible.all() else stated.arguments.take(possible)

    def _seeds(
        self, given: Mapping[str, list[Atom]], inputs: Inputs
    ) -> Iterator[tuple[str, Relation, bool]]:
        """(*arguments, value) rows for the inputs, and for what ground rules conclude."""
        for name, atoms in given.items():
            rows = [(*cast(Arguments, a.args), value) for a in atoms for value in inputs[a]]
            yield name, self.facts.relation(name, rows, extra=1), True
        atoms_concluded, _, values = self.rulebook.ground.conclusions
        for name, numbers in self.rulebook.related.items():
            known = Relation((np.array(list(numbers.values())),))
            places = known.find([atoms_concluded])
            arguments = self.facts.relation(name, numbers).take(places[places >= 0])
            if arguments.size:
                yield name, Relation((*arguments.columns, values[places >= 0])), False

    def _make_growing(self, view: RelationView) -> None:
        stated, whole = self.fixed[view], RelationView(view.name)
        if view != whole and stated is self.fixed[whole]:
            self.growing[view] = self.growing[whole]
            return
        self.growing[view] = rows = GrowingRelation([len(self.constants)] * len(stated.columns))
        rows.add(stated.columns, stated.size)
        if view != whole:
            self.narrower[view.name].append(view)

    def _add(self, name: str, rows: Relation, sources_too: bool) -> Ids:
        """Adds (*arguments, value) rows, and returns their variables' row numbers."""
        whole = self.growing[RelationView(name)]
        start = whole.size
        numbers = whole.add(rows.columns[:-1], rows.size)
        for view in self.narrower.get(name, ()):
            added = Relation(rows.columns[:-1], rows.size) if sources_too else whole.rows(start)
            if view.value is None:
                added = self._with_values(name, added, rows, numbers, sources_too)
            self.growing[view].add(added.columns, added.size)
        return numbers

    def _with_values(
        self, name: str, added: Relation, rows: Relation, numbers: Ids, sources_too: bool
    ) -> Relation:
        signature = self.program.signatures[name]
        if not signature.closed or name not in self.program.concluded:
            return rows.take(sources_too | (numbers >= self.facts.stated(name).arguments.size))
        check_instances(added.size * len(signature.values), self.program.limits, signature.span)
        atoms, places = np.divmod(
            np.arange(added.size * len(signature.values)), len(signature.values)
        )
        return Relation((*added.take(atoms).columns, self.constants.ids(signature.values)[places]))

    def _read(self, key: Hashable) -> Relation:
        return self.fixed[key] if isinstance(key, RelationView) else relation_for(self.world, key)

    def matches(self) -> Iterator[tuple[RuleQuery, Bindings, Ids]]:
        """Every instance of a rule with logical variables, once, and its conclusion's number."""
        queries = self.rulebook.queries
        views: dict[str, list[RelationView]] = defaultdict(list)
        for view in filter(self.growing.__contains__, self.fixed):
            views[view.name].append(view)
        feeds = [views[query.rule.conclusion.atom.name] for query in queries]
        for place, bindings in saturate(self._joins, self.growing, self._read, feeds):
            if bindings.size:
                query = queries[place]
                rows = Relation(tuple([bindings.slot(slot) for slot in query.head]), bindings.size)
                yield query, bindings, self._add(query.rule.conclusion.atom.name, rows, False)

    def variables(self, name: str) -> Relation:
        """The arguments of the name's variables, once `matches` is exhausted."""
        view = RelationView(name)
        return self.growing[view].rows() if view in self.growing else self.fixed[view]


def _instances(
    chaining: ForwardChaining, folded: Collection[str]
) -> tuple[RuleInstances, dict[int, Ids]]:
    """The instances, and by rule, each conclusion's row in the relation of its name."""
    rulebook, constants = chaining.rulebook, chaining.constants
    # The bindings are kept only to explain and to override, so they take the narrowest type.
    dtype = np.int16 if len(constants) < 2**15 else np.int32
    matched: dict[int, list[list[Ids]]] = defaultdict(list)
    rounds = []
    for query, bindings, heads in chaining.matches():
        rounds.append((query.number, bindings.size))
        columns = [bindings.columns[v.name].astype(dtype, copy=False) for v in query.rule.variables]
        matched[query.number].append([heads, *columns])
    blocks, head_rows, start = {}, {}, len(rulebook.ground.numbers)
    for query in rulebook.queries:
        if parts := matched.pop(query.number, None):
            heads, *columns = map(np.concatenate, zip(*parts, strict=True))
            names = (variable.name for variable in query.rule.variables)
            bindings = Bindings(dict(zip(names, columns, strict=True)), len(heads), constants)
            literals = [one for one in query.literals if one.atom.name not in folded]
            blocks[query.number] = InstanceBlock(query, start, bindings, literals)
            head_rows[query.number], start = heads, start + len(heads)
    ranges = [(0, len(rulebook.ground.numbers))]
    ends = {number: block.start for number, block in blocks.items()}
    for number, size in rounds:
        ranges.append((ends[number], ends[number] + size))
        ends[number] += size
    return RuleInstances(rulebook, constants, blocks, folded, ranges), head_rows


def _table_literals(
    rulebook: Rulebook, facts: FactBase, atoms: VariableIndex
) -> tuple[LiteralColumns, LiteralColumns]:
    """The ground rules' conclusions and conditions.

    One on an unreached atom becomes NEVER, unless it says that nothing causes the atom.
    """
    places, causes = rulebook.variables.copy(), np.zeros(len(rulebook.variables), np.bool_)
    for name, numbers in rulebook.related.items():
        arguments = facts.relation(name, numbers)
        places[list(numbers.values())] = atoms.variables(name, arguments.columns, len(numbers))
        causes[list(numbers.values())] = facts.program.combine.get(name) == "causes"

    def literals(numbers: Ids, ops: Ids, values: Ids) -> LiteralColumns:
        variables = places[numbers]
        missing = variables < 0
        truth = np.where(causes[numbers] & (values == FALSE_ID), TRUE_ID, FALSE_ID)
        ops, values = np.where(missing, EQUAL, ops), np.where(missing, truth, values)
        return LiteralColumns(variables.clip(0), ops, values)

    return literals(*rulebook.ground.conclusions), literals(*rulebook.ground.conditions)


def _block_literals(
    block: InstanceBlock, head_rows: Ids, atoms: VariableIndex, facts: FactBase
) -> list[LiteralColumns]:
    """A block's conclusions, then each of its conditions."""
    bindings, conclusion = block.bindings, block.query.rule.conclusion
    found: list[LiteralColumns] = []
    for literal in (conclusion, *block.literals):
        name = literal.atom.name
        if found:
            variables = atoms.variables(name, bindings.of(literal.atom.args), bindings.size)
        else:
            variables = head_rows + np.int32(atoms.offsets[name])
        if isinstance(literal.value, Var):
            values = bindings[literal.value].astype(np.int32)
        else:
            values = np.broadcast_to(np.int32(atoms.constants.id(literal.value)), bindings.size)
        if literal.value == FALSE and facts.program.combine.get(name) == "causes":
            variables, values = variables.clip(0), np.where(variables < 0, TRUE_ID, values)
        plain = facts.program.signatures[name].yes_no and not isinstance(literal.value, Var)
        ops = np.broadcast_to(np.int8(OPS.index(literal.op)), bindings.size)
        found.append(LiteralColumns(variables, None if plain else ops, values))
    return found


def _failed_definitions(rulebook: Rulebook, matcher: Matcher, world: Worlds) -> Mask:
    """The ground rules with a condition on a defined atom that does not hold."""
    failed = np.zeros(len(rulebook.ground.numbers), np.bool_)
    alike: dict[tuple[str, str], list[Literal]] = defaultdict(list)
    for literal in rulebook.ground.defined:
        alike[literal.atom.name, literal.op].append(literal)
    for (name, op), literals in alike.items():
        variables = [Var(f"t{place}") for place in range(len(literals[0].terms))]
        rows = [cast(Arguments, literal.terms) for literal in literals]
        columns = zip(variables, zip(*rows, strict=True), strict=True)
        seed = {variable.name: matcher.constants.ids(column) for variable, column in columns}
        seed |= {WORLD: np.zeros(len(rows), np.int32), "#row": np.arange(len(rows))}
        test = Literal(Atom(name, tuple(variables[:-1])), op, variables[-1])
        pattern = matcher.pattern([test], given=variables)
        held = pattern.match(world, seed=Bindings(seed, len(rows), matcher.constants))
        for row in set(range(len(rows))) - set(held.columns["#row"].tolist()):
            failed[rulebook.ground.defined[literals[row]]] = True
    return failed


def _variables(
    chaining: ForwardChaining, inputs: Iterable[Atom], folded: Collection[str]
) -> tuple[VariableIndex, Ids]:
    """The variables, and the number of each one's domain."""
    rulebook, signatures = chaining.rulebook, chaining.program.signatures
    written = chaining.facts.written
    keys: list[AtomKey] = [(name, entry.arguments) for name in written for entry in written[name]]
    keys += ((atom.name, cast(Arguments, atom.args)) for atom in inputs)
    further = dict.fromkeys(
        k for k in keys if k[0] not in rulebook.relational and k not in rulebook.plain
    )
    plain = rulebook.plain | {
        key: number for number, key in enumerate(further, len(rulebook.plain) + 1)
    }
    relations = {
        name: chaining.variables(name) for name in rulebook.relational if name not in folded
    }
    names = [*(name for name, _ in further), *relations]
    domains = {name: chaining.domains.number(signatures[name]) for name in set(names)}
    sizes = [1] * len(further) + [relation.size for relation in relations.values()]
    rest = np.array([domains[name] for name in names], np.int32).repeat(sizes)
    domain = joined([np.array([YES_NO], np.int32), rulebook.plain_domains, rest])
    return VariableIndex(plain, relations, chaining.constants), domain


def _inputs(atoms: VariableIndex, inputs: Inputs) -> tuple[Mask, LiteralColumns]:
    mask = np.zeros(len(atoms), np.bool_)
    variables = np.array([atoms.find(atom) for atom in inputs], np.int32)
    mask[variables] = True
    owners = variables.repeat([len(values) for values in inputs.values()])
    values = atoms.constants.ids(value for values in inputs.values() for value in values)
    return mask, LiteralColumns(owners, np.zeros(len(values), np.int8), values)


def _binds_values(block: InstanceBlock) -> bool:
    """Whether a logical variable stands for a value, which may leave matched instances dead."""
    literals = (*block.query.literals, block.query.rule.conclusion)
    return any(isinstance(literal.value, Var) for literal in literals)


def _table_conditions(rulebook: Rulebook, propositions: Ids, failed: Mask) -> tuple[Ids, Ids]:
    """The ground rules' conditions as (sizes, items). A `failed` rule also gets NEVER."""
    sizes = rulebook.ground.sizes
    first = group([np.arange(len(sizes)).repeat(sizes), propositions])[0]
    once = np.full(len(propositions), ALWAYS, np.int32)
    once[first] = propositions[first]
    return (sizes + failed).astype(np.int32), np.insert(once, sizes.cumsum()[failed], NEVER)


def _block_conditions(
    block: InstanceBlock, indicators: Indicators, tests: list[LiteralColumns]
) -> tuple[Ids, Ids]:
    names = [literal.atom.name for literal in block.literals]
    columns = [indicators.propositions(test) for test in tests]
    for earlier, later in combinations(range(len(tests)), 2):
        if names[earlier] == names[later]:
            columns[later][columns[earlier] == columns[later]] = ALWAYS
    items = np.stack(columns, axis=1).ravel() if len(columns) > 1 else joined(columns)
    return np.broadcast_to(np.int32(len(tests)), block.bindings.size), items


def _undeclared_values(
    block: InstanceBlock,
    program: Program,
    indicators: Indicators,
    conclusion: LiteralColumns,
    head: Ids,
    body: tuple[Ids, Ids],
    void: Mask,
) -> tuple[Ids, tuple[Ids, Ids]]:
    """Refuses a conclusion `=` with a value that its variable cannot have, and voids `!=`."""
    rule = block.query.rule
    if rule.conclusion.op == "=":
        substitution = block.bindings.substitution(int(void.argmax()))
        literal: Literal = rule.conclusion.bind(substitution)
        message = f"this rule concludes {program.show(literal)}, which is not one of its values"
        hint = "add the value to the var line, or a condition that rules it out"
        raise RuleError(Diagnostic("unknown-value", message, rule.conclusion.span, hint))
    sizes, items = body
    head = np.where(void, 2 * indicators.first[conclusion.variables], head)
    return head, (sizes + void, np.insert(items, sizes.cumsum()[void], NEVER))
