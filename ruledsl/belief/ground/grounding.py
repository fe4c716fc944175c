"""Grounding: from the instances that forward chaining finds to the ground net.

Only the variables and instances that the facts can reach are made.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import combinations
from typing import cast

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.facts import FactBase
from ruledsl.belief.ground.forward_chaining import ForwardChaining, Inputs
from ruledsl.belief.ground.net import InstanceBlock, Net, RuleInstances
from ruledsl.belief.ground.propositions import (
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
from ruledsl.belief.ground.rulebook import Rulebook, compile_rules
from ruledsl.belief.ground.sources import Sources
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.match.constants import FALSE_ID, TRUE_ID
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.query import WORLD, Bindings
from ruledsl.program.facts import variables_of
from ruledsl.program.model import Program
from ruledsl.syntax.constants import FALSE
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import TOLERANCE, Atom, Literal, Var

BodyArrays = tuple[Ids, Ids]
"""How many conditions each instance has, and their propositions end to end."""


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
    for block, literals in blocks:
        head, body = _block_propositions(block, literals, indicators, program)
        heads.append(head)
        bodies.append(body)
    conclusion = joined(heads)
    sizes, items = (joined([body[part] for body in bodies]) for part in (0, 1))
    causes = atoms.named(program.combining("causes"))
    if program.unchained:
        read = indicators.variable[items >> 1]
        unstated = (atoms.named(program.unchained) & ~sources.mask & ~input_mask)[read]
        items = np.where(unstated, np.where(causes[read] & (items & 1 == 1), ALWAYS, NEVER), items)
    if program.intervened:
        targets = [atoms.find(atom) for atom in program.intervened]
        dropped = np.isin(indicators.variable[conclusion >> 1], targets)
        sizes, items = _disabled((sizes, items), dropped)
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
        conclusion,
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
    columns: list[LiteralColumns] = []
    for literal in (conclusion, *block.literals):
        name = literal.atom.name
        if columns:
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
        columns.append(LiteralColumns(variables, None if plain else ops, values))
    return columns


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
        passing = pattern.match(world, seed=Bindings(seed, len(rows), matcher.constants))
        for row in set(range(len(rows))) - set(passing.columns["#row"].tolist()):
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


def _table_conditions(rulebook: Rulebook, propositions: Ids, failed: Mask) -> BodyArrays:
    """The ground rules' conditions. A `failed` rule also gets NEVER."""
    sizes = rulebook.ground.sizes
    first = group([np.arange(len(sizes)).repeat(sizes), propositions])[0]
    once = np.full(len(propositions), ALWAYS, np.int32)
    once[first] = propositions[first]
    return _disabled((sizes.astype(np.int32), once), failed)


def _disabled(bodies: BodyArrays, instances: Mask) -> BodyArrays:
    """The conditions, with NEVER added to those of these instances."""
    sizes, items = bodies
    return sizes + instances, np.insert(items, sizes.cumsum()[instances], NEVER)


def _block_conditions(
    block: InstanceBlock, indicators: Indicators, tests: list[LiteralColumns]
) -> BodyArrays:
    names = [literal.atom.name for literal in block.literals]
    columns = [indicators.propositions(test) for test in tests]
    for earlier, later in combinations(range(len(tests)), 2):
        if names[earlier] == names[later]:
            columns[later][columns[earlier] == columns[later]] = ALWAYS
    items = np.stack(columns, axis=1).ravel() if len(columns) > 1 else joined(columns)
    return np.broadcast_to(np.int32(len(tests)), block.bindings.size), items


def _block_propositions(
    block: InstanceBlock, literals: list[LiteralColumns], indicators: Indicators, program: Program
) -> tuple[Ids, BodyArrays]:
    """A block's conclusions and conditions.

    If a conclusion names a value that its variable cannot have, `=` is an error and `!=` is void.
    """
    (conclusion, *tests), rule = literals, block.query.rule
    heads, bodies = indicators.propositions(conclusion), _block_conditions(block, indicators, tests)
    if not (void := heads <= NEVER).any():
        return heads, bodies
    if rule.conclusion.op == "=":
        literal: Literal = rule.conclusion.bind(block.bindings.substitution(int(void.argmax())))
        message = f"this rule concludes {program.show(literal)}, which is not one of its values"
        hint = "add the value to the var line, or a condition that rules it out"
        raise RuleError(Diagnostic("unknown-value", message, rule.conclusion.span, hint))
    heads = np.where(void, 2 * indicators.first[conclusion.variables], heads)
    return heads, _disabled(bodies, void)
