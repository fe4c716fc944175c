"""From a program to its ground net."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from typing import cast

import numpy as np

from ruledsl.arrays.keys import group
from ruledsl.arrays.ragged import Ragged, joined
from ruledsl.arrays.types import Ids, Mask
from ruledsl.belief.ground.atoms import Atoms
from ruledsl.belief.ground.cells import ALWAYS, NEVER, Cells, Literals
from ruledsl.belief.ground.ground_rules import Key
from ruledsl.belief.ground.grounding import Grounding, Inputs
from ruledsl.belief.ground.instances import (
    Block,
    Instances,
    block_literals,
    failing,
    ground_literals,
)
from ruledsl.belief.ground.net import Net
from ruledsl.belief.ground.rulebook import YES_NO, Rulebook, rulebook
from ruledsl.belief.ground.seeding import Sources
from ruledsl.belief.ground.sources import Arguments, Evidence
from ruledsl.belief.ground.thresholds import Thresholds
from ruledsl.diagnostics import Diagnostic, RuleError
from ruledsl.match.matcher import Matcher
from ruledsl.program.model import Program
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import Atom, Literal, Var


def start(program: Program, inputs: Inputs) -> Grounding:
    """The facts and definitions, ready for the rules to be matched."""
    book = rulebook(program)
    evidence = Evidence(Matcher(program, book.constants))
    return Grounding(book, evidence, evidence.world(), inputs)


def foldable(program: Program) -> set[str]:
    """The loaded names that are certain, and that only rules with logical variables read."""
    book = rulebook(program)
    names = {table.name for table in program.tables} - program.concluded - book.related.keys()
    names -= {table.name for table in program.tables if table.probabilities is not None}
    names -= {literal.atom.name for fact in program.facts for literal in fact.literals}
    literals = (literal for plan in book.plans for literal in plan.literals)
    return names - {one.atom.name for one in literals if isinstance(one.value, Var)}


@collector_paused()
def ground(
    program: Program,
    inputs: Mapping[Atom, Iterable[Constant]] | None = None,
    folded: Collection[str] = (),
) -> Net:
    """`inputs` are the variables that a table's rows may give, with the values that they give.

    The `folded` names, which must be `foldable`, get no variables: matching alone tests them.
    """
    given = {atom: tuple(values) for atom, values in (inputs or {}).items()}
    grounding = start(program, given)
    book, evidence = grounding.book, grounding.evidence
    instances = Instances(book, grounding, folded)
    atoms, domain = _variables(grounding, given, folded)
    sources = Sources(evidence, atoms)

    conclusions, conditions = ground_literals(book, evidence, atoms)
    blocks = [(b, block_literals(b, atoms, evidence)) for b in instances.blocks.values()]
    concluded = np.zeros(len(atoms), np.bool_)
    for part in (conclusions, *(literals[0] for _, literals in blocks)):
        concluded[part.variables] = True
    input_mask, input_values = _inputs(atoms, given)
    mentions = [conclusions, conditions, input_values, *sources.mentions()]
    mentions += (part for _, literals in blocks for part in literals)
    cells = Cells(domain, book.domains.lists(), concluded, mentions, book.constants, program.limits)
    thresholds = Thresholds.of(cells)
    sources.seed(cells, thresholds)

    failed = failing(book, evidence.matcher, grounding.world)
    heads = [cells.propositions(conclusions)]
    bodies = [_ground_conditions(book, cells.propositions(conditions), failed)]
    for block, (conclusion, *tests) in blocks:
        head, body = cells.propositions(conclusion), _block_conditions(block, cells, tests)
        if (void := head <= NEVER).any():
            head, body = _outside_values(block, program, cells, conclusion, head, body, void)
        heads.append(head)
        bodies.append(body)
    sizes, items = (joined([body[part] for body in bodies]) for part in (0, 1))
    return Net(
        evidence.matcher,
        grounding.world,
        atoms,
        cells,
        thresholds,
        sources,
        input_mask,
        instances,
        joined(heads),
        Ragged.sized(sizes, items),
        all_live=not (
            len(failed) or evidence.vague or given or any(map(_loose, instances.blocks.values()))
        ),
    )


def _variables(
    grounding: Grounding, inputs: Iterable[Atom], folded: Collection[str]
) -> tuple[Atoms, Ids]:
    """The variables, and the number of each one's domain."""
    book, signatures = grounding.book, grounding.program.signatures
    written = grounding.evidence.written
    keys: list[Key] = [(name, entry.arguments) for name in written for entry in written[name]]
    keys += ((atom.name, cast(Arguments, atom.args)) for atom in inputs)
    further = dict.fromkeys(k for k in keys if k[0] not in book.relational and k not in book.plain)
    plain = book.plain | {key: number for number, key in enumerate(further, len(book.plain) + 1)}
    relations = {name: grounding.variables(name) for name in book.relational if name not in folded}
    names = [*(name for name, _ in further), *relations]
    domains = {name: book.domains.number(signatures[name]) for name in set(names)}
    sizes = [1] * len(further) + [relation.size for relation in relations.values()]
    rest = np.array([domains[name] for name in names], np.int32).repeat(sizes)
    domain = joined([np.array([YES_NO], np.int32), book.plain_domains, rest])
    return Atoms(plain, relations, book.constants), domain


def _inputs(atoms: Atoms, inputs: Inputs) -> tuple[Mask, Literals]:
    mask = np.zeros(len(atoms), np.bool_)
    variables = np.array([atoms.find(atom) for atom in inputs], np.int32)
    mask[variables] = True
    owners = variables.repeat([len(values) for values in inputs.values()])
    values = atoms.constants.ids(value for values in inputs.values() for value in values)
    return mask, Literals(owners, np.zeros(len(values), np.int8), values)


def _loose(block: Block) -> bool:
    """Whether matching could not tell that the rule's instances are live."""
    literals = (*block.plan.literals, block.plan.rule.conclusion)
    return any(isinstance(literal.value, Var) for literal in literals)


def _ground_conditions(book: Rulebook, propositions: Ids, failed: Mask) -> tuple[Ids, Ids]:
    """Each ground rule's number of conditions, and those; NEVER is added where `failed`."""
    sizes = book.ground.sizes
    first = group([np.arange(len(sizes)).repeat(sizes), propositions])[0]
    once = np.full(len(propositions), ALWAYS, np.int32)
    once[first] = propositions[first]
    return sizes + failed, np.insert(once, sizes.cumsum()[failed], NEVER)


def _block_conditions(block: Block, cells: Cells, tests: list[Literals]) -> tuple[Ids, Ids]:
    names = [literal.atom.name for literal in block.literals]
    table = np.empty((len(block.heads), len(tests)), np.int32)
    for place, test in enumerate(tests):
        table[:, place] = column = cells.propositions(test)
        for earlier in range(place):
            if names[earlier] == names[place]:
                table[table[:, earlier] == column, place] = ALWAYS
    return np.broadcast_to(len(tests), len(table)), table.ravel()


def _outside_values(
    block: Block,
    program: Program,
    cells: Cells,
    conclusion: Literals,
    head: Ids,
    body: tuple[Ids, Ids],
    void: Mask,
) -> tuple[Ids, tuple[Ids, Ids]]:
    """Instances that conclude a value that their variable cannot have: `!=` then says nothing."""
    rule = block.plan.rule
    if rule.conclusion.op == "=":
        substitution = block.bindings.substitution(int(void.argmax()))
        literal: Literal = rule.conclusion.bind(substitution)
        message = f"this rule concludes {program.show(literal)}, which is not one of its values"
        hint = "add the value to the var line, or a condition that rules it out"
        raise RuleError(Diagnostic("unknown-value", message, rule.conclusion.span, hint))
    sizes, items = body
    head = np.where(void, 2 * cells.first[conclusion.variables], head)
    return head, (sizes + void, np.insert(items, sizes.cumsum()[void], NEVER))
