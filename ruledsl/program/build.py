"""The passes that turn statements into a program, in their order."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from attrs import evolve

from ruledsl.data.options import DEFAULT_READING
from ruledsl.diagnostics import Diagnostic, LimitError, RuleError, in_order
from ruledsl.limits import Limits
from ruledsl.program import declarations, facts
from ruledsl.program.includes import Readers, expand
from ruledsl.program.model import FactTable, Program, Signature
from ruledsl.program.normalise import S, normalised
from ruledsl.program.roles import role_faults
from ruledsl.program.signatures import YES_NO, SymbolTable, action_arities, variable_as_value
from ruledsl.program.stratification import stratify
from ruledsl.syntax import tree
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.parser import collector_paused
from ruledsl.syntax.tree import Atom, Fact, Literal, Statement, Term, Var

ByKind = Mapping[type[Statement], list[Any]]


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
    of: ByKind = defaultdict(list)
    for statement in statements:
        if isinstance(statement, tree.BeliefChoice):
            of[tree.BeliefRule].extend(statement.rules)
        else:
            of[type(statement)].append(statement)
    tables = _read_tables(of[tree.Load], readers, faults)
    defined = {line.head.name: line.kind for line in of[tree.Definition]}
    concluded = {rule.conclusion.atom.name: rule.conclusion.span for rule in of[tree.BeliefRule]}
    literals = _literals(statements)
    signatures = _signatures(_declared(of, tables, faults), literals, defined)
    faults += role_faults(statements, defined, concluded)

    actions = [rule.action for rule in of[tree.ActionRule] + of[tree.Item] if rule.action]
    actions += (action for line in of[tree.ActionDeclaration] for action in line.actions)
    atoms = [
        *[one.atom for one in literals],
        *actions,
        *(line.action for line in of[tree.Reward] if line.action),
        *(line.head for line in of[tree.Definition]),
    ]
    objects = dict.fromkeys(name for line in of[tree.ObjectDeclaration] for name in line.objects)
    objects |= _objects(atoms, defined)
    for table in tables:
        for column in table.arguments:
            objects |= dict.fromkeys(column.values)

    unnamed: set[str] = set()
    ground = facts.distinct(_ground(of[Fact], signatures, objects, unnamed, faults), faults)
    if tables and not faults:
        from ruledsl.program import loads

        faults += loads.clashes(tables, ground)
        tables = [loads.without_rows(table, ground) for table in tables]

    rewriting = "the" in defined.values() or any(
        one.op == "!=" and one.value in YES_NO for one in literals
    )

    def normal(kind: type[S]) -> tuple[S, ...]:
        return tuple(
            normalised(s, signatures, defined)
            if rewriting or kind is tree.Reward or getattr(s, "distinct", False)
            else s
            for s in of[kind]
        )

    program = Program(
        statements=tuple(statements),
        belief_rules=normal(tree.BeliefRule),
        action_rules=normal(tree.ActionRule),
        facts=ground,
        tables=tuple(tables),
        strata=stratify(normal(tree.Definition), faults),
        items=tuple(dict.fromkeys(normal(tree.Item))),
        signatures=signatures,
        actions=action_arities(actions, faults),
        objects=tuple(objects),
        unnamed=frozenset(unnamed),
        defined=defined,
        concluded=frozenset(concluded),
        limits=limits,
        reading=readers.reading if readers else DEFAULT_READING,
        combine=declarations.ways(of[tree.Combine], faults),
        unchained=frozenset(atom.name for line in of[tree.Unchained] for atom in line.names),
        observable=declarations.questions(of[tree.Observable]),
        rewards=normal(tree.Reward),
    )
    faults += declarations.unknown_names(program)
    return program, faults


def with_facts(program: Program, given: Sequence[Fact]) -> Program:
    """The program with these facts in place of the earlier ones on their variables.

    The rules are not looked at again, and stay the very same objects.
    """
    faults = list(role_faults(given, program.defined, {}))
    literals = _literals(given)
    signatures = _signatures(SymbolTable(faults, program.signatures), literals, program.defined)
    named = _objects((literal.atom for literal in literals), program.defined)
    objects = dict.fromkeys(program.objects) | {o: None for o in named if o not in program.unnamed}
    unnamed = set(program.unnamed)
    ground = _ground(given, signatures, objects, unnamed, faults)
    if faults:
        raise RuleError(*in_order(faults))
    tables = program.tables
    if tables:
        from ruledsl.program import loads

        tables = tuple(loads.without_rows(table, ground) for table in tables)
    return evolve(
        program,
        statements=facts.replace(program.statements, given),
        facts=facts.replace(program.facts, ground),
        tables=tables,
        signatures=signatures,
        objects=tuple(objects),
        unnamed=frozenset(unnamed),
    )


def _read_tables(
    lines: list[tree.Load], readers: Readers, faults: list[Diagnostic]
) -> list[FactTable]:
    tables = []
    for line in lines:
        from ruledsl.program import loads  # it needs NumPy, which most files do not

        try:
            tables += loads.fact_tables(line, readers)
        except RuleError as error:
            faults += error.diagnostics
    return tables


def _literals(statements: Iterable[Statement]) -> list[Literal]:
    read, stated = tree.conditions_of, tree.stated_by
    return [part for s in statements for part in read(s) + stated(s) if type(part) is Literal]


def _declared(of: ByKind, tables: list[FactTable], faults: list[Diagnostic]) -> SymbolTable:
    symbols = SymbolTable(faults)
    for line in of[tree.Definition]:
        values = YES_NO if line.kind == "exists" else ()
        symbols.declare(line.head.name, len(line.head.args), values, line.head.span)
    for line in of[tree.VarDeclaration]:
        symbols.declare(line.atom.name, len(line.atom.args), line.values, line.span)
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
        suspects = (one for one in literals if one.value in names)
        symbols.faults += filter(None, map(variable_as_value, suspects))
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
    objects: Mapping[Constant, None],
    unnamed: set[str],
    faults: list[Diagnostic],
) -> list[Fact]:
    ground = [
        part for fact in written for part in facts.grounded(fact, signatures, objects, unnamed)
    ]
    faults += (fault for fact in ground for fault in facts.impossible(fact, signatures))
    return ground
