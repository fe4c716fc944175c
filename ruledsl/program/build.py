"""The passes that turn statements into a program, in their order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from operator import is_
from typing import TYPE_CHECKING, Any

from attrs import evolve

from ruledsl.data.options import DEFAULT_READING
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError, Span, in_order
from ruledsl.limits import Limits
from ruledsl.program import declarations, facts, sorts
from ruledsl.program.belief_rules import BeliefRules, distinct_nodes
from ruledsl.program.expressions import (
    Desugarer,
    clamped,
    flattened_reward,
    names_variable,
)
from ruledsl.program.includes import Readers, expand
from ruledsl.program.logic import is_ground
from ruledsl.program.measurements import concluded_tests, with_test_variables
from ruledsl.program.model import FactTable, Program, Signature
from ruledsl.program.normalise import S, normalised
from ruledsl.program.roles import loaded_faults, role_faults
from ruledsl.program.signatures import YES_NO, SymbolTable, action_arities, variable_as_value
from ruledsl.program.stratification import stratify
from ruledsl.syntax import tree
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.parser import collector_paused, located
from ruledsl.syntax.tree import Atom, Fact, Literal, Statement, Term, Var

if TYPE_CHECKING:
    from ruledsl.program.loads import Attribute

ByKind = Mapping[type[Statement], list[Any]]

_BODIES = tree.BeliefRule, tree.ActionRule, tree.Definition, tree.Item, tree.Reward
_PLAIN = tree.BeliefRule, tree.BeliefChoice, Fact  # these have expressions only in comparisons


def build(
    statements: Iterable[Statement],
    readers: Readers,
    limits: Limits | None = None,
    faults: Iterable[Diagnostic] = (),
) -> Program:
    """The program, or a RuleError with all its faults and the parser's `faults`."""
    program, semantic = check(statements, readers, limits)
    if all_faults := in_order([*faults, *semantic]):
        past_limit = any(fault.code == "limit" for fault in all_faults)
        raise (LimitError if past_limit else RuleError)(*all_faults)
    return program


@collector_paused()
def check(
    statements: Iterable[Statement], readers: Readers, limits: Limits | None = None
) -> tuple[Program, list[Diagnostic]]:
    """A program even if it has faults, as the linter needs, and those faults."""
    limits = limits or Limits()
    faults: list[Diagnostic] = []
    statements = expand(statements, readers, limits, faults)
    lines = [line for line in statements if isinstance(line, tree.Load)]
    tables, attributes = _read_tables(lines, readers, faults)
    program, semantic = _analyse(statements, tables, attributes, limits, faults)
    if len(semantic) > len(faults):
        # A fault in a shared literal has been found only where that first stands.
        spans = (s for one in semantic for s in (one.span, *(s for s, _ in one.related)))
        faulty = {span.block for span in spans}
        statements = [
            located(s) if any(one.span.block in faulty for one in _parts(s)) else s
            for s in statements
        ]
        program, semantic = _analyse(statements, tables, attributes, limits, faults)
    reading = readers.reading if readers else DEFAULT_READING
    return evolve(program, reading=reading, stand_ins=readers.stand_ins if lines else {}), semantic


def _analyse(
    statements: list[Statement],
    tables: list[FactTable],
    attributes: list[Attribute],
    limits: Limits,
    faults: list[Diagnostic],
) -> tuple[Program, list[Diagnostic]]:
    """The passes after the files are read. The `faults` so far come first among the result's."""
    tables, faults = [*tables], [*faults]
    loaded = {t.name: t.span for t in tables} | {a.name: a.load.span for a in attributes}
    of = _by_kind(statements)
    calculating = _calculating(of)
    desugared, literals = _desugar(statements, of, calculating, loaded, faults)
    if desugared is not statements:
        of = _by_kind(desugared)
        calculating = _calculating(of)
    beliefs = BeliefRules(of[tree.BeliefRule])
    lasts = [row.conclusions[-1] for row in beliefs.rows]
    concluded = {conclusion.atom.name: conclusion.span for conclusion in lasts}
    unchained = frozenset(atom.name for line in of[tree.Unchained] for atom in line.names)
    defined = {line.head.name: line.kind for line in of[tree.Definition]}
    signatures = _signatures(_declared(of, tables, limits, faults), literals, defined)
    written = desugared[: len(statements)]
    faults += role_faults(written, defined, concluded, unchained)
    faults += loaded_faults(loaded, defined)

    actions = [rule.action for rule in of[tree.ActionRule] + of[tree.Item] if rule.action]
    actions += (action for line in of[tree.ActionDeclaration] for action in line.actions)
    atoms = [
        *[one.atom for one in literals],
        *actions,
        *(line.action for line in of[tree.Reward] if line.action),
        *(line.head for line in of[tree.Definition]),
    ]
    named = dict.fromkeys(name for line in of[tree.ObjectDeclaration] for name in line.objects)
    named |= _objects(atoms, defined)
    objects = tuple(named)
    if tables:
        from ruledsl.program import loads

        objects = loads.with_objects(objects, tables)
        tables += loads.attribute_facts(attributes, signatures, faults)

    unnamed: set[str] = set()
    ground = facts.distinct(_ground(of[Fact], signatures, objects, unnamed, faults), faults)
    if tables and not faults:
        faults += loads.clashes(tables, ground)
        tables = [loads.without_rows(table, ground) for table in tables]

    rewriting = "the" in defined.values() or any(
        one.op == "!=" and one.value in YES_NO for one in literals
    )

    def normal(bodies: Iterable[S]) -> tuple[S, ...]:
        return tuple(normalised(s, signatures, defined) if rewriting else s for s in bodies)

    action_rules = normal(of[tree.ActionRule])
    if calculating:
        action_rules = tuple(clamped(rule, signatures, defined, faults) for rule in action_rules)
    if (calculating or attributes) and not faults:
        checked = [s for kind in _BODIES for s in of[kind]] if attributes else calculating
        faults += sorts.faults(checked, ground, attributes)

    program = Program(
        statements=tuple(statements),
        belief_rules=normal(beliefs) if rewriting else beliefs,
        action_rules=action_rules,
        facts=ground,
        tables=tuple(tables),
        strata=stratify(normal(of[tree.Definition]), faults),
        items=tuple(dict.fromkeys(normal(of[tree.Item]))),
        signatures=signatures,
        actions=action_arities(actions, faults),
        objects=objects,
        unnamed=frozenset(unnamed),
        defined=defined,
        concluded=frozenset(concluded),
        limits=limits,
        combine=declarations.ways(of[tree.Combine], faults),
        unchained=unchained,
        observable=declarations.questions(of[tree.Observable]),
        rewards=tuple(map(flattened_reward, normal(of[tree.Reward]))),
        abbreviations=frozenset(defined).difference(
            s.head.name for s in written if isinstance(s, tree.Definition)
        ),
        types=frozenset(one.atom.name for row in beliefs.rows for one in row.types),
        calculating=calculating,
    )
    faults += declarations.unknown_names(program)
    program = with_test_variables(program, faults)
    faults += declarations.valued_causes(program)
    return program, faults


def with_facts(program: Program, given: Sequence[Fact]) -> Program:
    """The program with these facts in place of the earlier ones on their variables.

    The rules are not looked at again, and stay the very same objects.
    """
    faults = list(role_faults(given, program.defined, {}))
    literals = _literals(given)
    signatures = _signatures(SymbolTable(faults, program.signatures), literals, program.defined)
    named = _objects((literal.atom for literal in literals), program.defined)
    new = set(named).difference(program.objects, program.unnamed)
    objects = program.objects + tuple(filter(new.__contains__, named))
    unnamed = set(program.unnamed)
    ground = _ground(given, signatures, objects, unnamed, faults)
    stated = facts.replace(program.facts, ground)
    if program.calculating:
        faults += sorts.faults(program.calculating, stated)
    if faults:
        raise RuleError(*in_order(faults))
    tables = program.tables
    if tables:
        from ruledsl.program import loads

        tables = tuple(loads.without_rows(table, ground) for table in tables)
    return evolve(
        program,
        statements=facts.replace(program.statements, given),
        facts=stated,
        tables=tables,
        signatures=signatures,
        objects=objects,
        unnamed=frozenset(unnamed),
    )


def with_intervention(program: Program, given: Sequence[Fact]) -> Program:
    """`with_facts`, and the rules that conclude their variables are dropped."""
    atoms = [literal.atom for literal in _literals(given)]
    atoms += [Atom(test, a.args) for a in atoms for test in concluded_tests(program, a.name)]
    intervened = program.intervened.union(filter(is_ground, atoms))
    return evolve(with_facts(program, given), intervened=intervened)


def _by_kind(statements: Iterable[Statement]) -> ByKind:
    """Choices are listed with the belief rules."""
    of: ByKind = defaultdict(list)
    for statement in statements:
        kind = type(statement)
        of[tree.BeliefRule if kind is tree.BeliefChoice else kind].append(statement)
    return of


def _calculating(of: ByKind) -> tuple[Any, ...]:
    bodies = (body for kind in _BODIES for body in filter(sorts.calculates, of[kind]))
    return tuple(one for body in bodies for one in getattr(body, "rules", (body,)))


def _parts(statement: Statement) -> tuple[tree.Condition, ...]:
    return tree.conditions_of(statement) + tree.stated_by(statement)


def _read_tables(
    lines: list[tree.Load], readers: Readers, faults: list[Diagnostic]
) -> tuple[list[FactTable], list[Attribute]]:
    tables, attributes = list[FactTable](), []
    for line in lines:
        from ruledsl.program import loads  # it needs NumPy, which most files do not

        try:
            if line.key is None:
                tables += loads.fact_tables(line, readers)
            else:
                members, columns = loads.objects_by_id(line, readers)
                tables.append(members)
                attributes += columns
        except RuleError as error:
            faults += error.diagnostics
    return tables, attributes


def _desugar(
    statements: list[Any],
    of: ByKind,
    calculating: Sequence[Statement],
    loaded: Mapping[str, Span],
    faults: list[Diagnostic],
) -> tuple[list[Statement], list[Literal]]:
    """The desugared statements, then the generated definitions; and all their literals.

    If nothing changes, the list is `statements` itself.
    """
    literals = _literals(statements)
    values = {one.value for one in literals}
    lone = {one.span: one for body in calculating for one in sorts.lone_bounds(body)}
    names: set[Term] = {
        *loaded,
        *(one.atom.name for one in literals if not (lone and one.atom.span in lone)),
    }
    names.update(line.atom.name for line in of[tree.VarDeclaration])
    names.update(item.name for item in of[tree.Item])
    names.update(line.head.name for line in of[tree.Definition])
    names.difference_update(line.head.name for line in of[tree.Definition] if line.kind == "the")
    if lone:
        words = values.union(*(line.values for line in of[tree.VarDeclaration])) - names
        if texts := [one for one in lone.values() if one.atom.name in words]:
            faults += map(sorts.text_as_bound, texts)
            statements = [s for s in statements if set(texts).isdisjoint(sorts.lone_bounds(s))]
            literals = _literals(statements)

    def has_sugar(statement: Statement) -> bool:
        return isinstance(statement, (*_BODIES, tree.BeliefChoice)) and any(
            type(c) is not Literal or c.value in names or c.has_blank for c in _parts(statement)
        )

    blank = tree.BLANK in values.union(*{one.atom.args for one in literals})
    if not calculating and not blank and values.isdisjoint(names):
        return statements, literals
    desugarer = Desugarer(names, faults)
    desugared = [desugarer.statement(located(s)) if has_sugar(s) else s for s in statements]
    if all(map(is_, desugared, statements)):
        return statements, literals
    desugared += desugarer.definitions.values()
    return desugared, _literals(desugared)


def _literals(statements: Iterable[Statement]) -> list[Literal]:
    """Every literal node, and a test on each variable that an expression reads."""
    literals: list[Literal] = []
    for statement in statements:
        parts: Any = _parts(statement)
        if isinstance(statement, _PLAIN) and tree.Comparison not in map(type, parts):
            literals += parts
            literals += getattr(statement, "types", ())
        else:
            literals += (part for part in parts if isinstance(part, Literal))
            literals += *getattr(statement, "types", ()), *sorts.implied_tests(statement)
    return distinct_nodes(literals)


def _declared(
    of: ByKind, tables: list[FactTable], limits: Limits, faults: list[Diagnostic]
) -> SymbolTable:
    symbols = SymbolTable(faults)
    for line in of[tree.Definition]:
        values = YES_NO if line.kind == "exists" else ()
        symbols.declare(line.head.name, len(line.head.args), values, line.head.span)
    for line in of[tree.VarDeclaration]:
        if line.values[limits.entries :]:
            faults += limits.refusal("entries", "this has too many values", line.span).diagnostics
        else:
            symbols.declare(line.atom.name, len(line.atom.args), tuple(line.values), line.span)
    for line in of[tree.Item]:
        symbols.declare(line.name, 0, YES_NO, line.span)
    for table in tables:
        symbols.declare(table.name, len(table.arguments), YES_NO, table.span)
    return symbols


def _signatures(
    symbols: SymbolTable, literals: list[Literal], defined: Mapping[str, str]
) -> dict[str, Signature]:
    deictic = {name for name, kind in defined.items() if kind == "the"}
    seen: set[tuple[str, int, str, Term]] = set()  # the same use again would tell nothing new
    for literal in literals:
        atom, value = literal.atom, literal.value
        if (use := (atom.name, len(atom.args), literal.op, value)) not in seen:
            faults = len(symbols.faults)
            symbols.use(evolve(literal, value=tree.BLANK) if value in deictic else literal)
            if len(symbols.faults) == faults:
                seen.add(use)
    signatures = symbols.signatures()
    names = signatures.keys() - deictic
    if symbols.faults or any(use[-1] in names for use in seen):
        symbols.faults += (variable_as_value(one) for one in literals if names_variable(one, names))
    return signatures


def _objects(atoms: Iterable[Atom], defined: Mapping[str, str]) -> dict[Constant, None]:
    named = {t: None for atom in atoms for t in atom.args if not isinstance(t, Var)}
    for name, kind in defined.items():
        if kind == "the":
            named.pop(name, None)
    return named


def _ground(
    written: Sequence[Fact],
    signatures: Mapping[str, Signature],
    objects: Iterable[Constant],
    unnamed: set[str],
    faults: list[Diagnostic],
) -> list[Fact]:
    percepts = any(one.variables for fact in written for one in fact.alternatives)
    taken = set(objects if percepts else ())
    ground = [part for fact in written for part in facts.grounded(fact, signatures, taken, unnamed)]
    faults += (fault for fact in ground for fault in facts.impossible(fact, signatures))
    return ground
