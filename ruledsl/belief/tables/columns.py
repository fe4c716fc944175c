"""A table's columns as evidence on the variables of the same names."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.digraph import reachable
from ruledsl.arrays.types import Mask
from ruledsl.belief.ground.facts import FactBase
from ruledsl.data.cells import UNKNOWN_VALUE, recode, renumbered, truth
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import Diagnostic, RuleError, nearest
from ruledsl.match.constants import TRUE_ID
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.relation import Relation
from ruledsl.program.measurements import concluded_tests
from ruledsl.program.model import Program, Signature
from ruledsl.program.queries import check_objects
from ruledsl.program.sorts import DATE, NUMBER, implied_tests, sort_of
from ruledsl.syntax import printer
from ruledsl.syntax.constants import FALSE, TRUE, Constant, instant
from ruledsl.syntax.parser import parse_atom
from ruledsl.syntax.tree import (
    ORDERINGS,
    TOTALS,
    Atom,
    BeliefRule,
    Definition,
    Literal,
    Var,
    passes,
)

_SHOWN = 5
_CUT_ABOVE = ("<=", ">")


@frozen(slots=False)
class NameUsage:
    """How belief rules and definitions use each name."""

    reads: Mapping[str, set[str]]
    """The names that a name's rules or definitions read."""
    cuts: Mapping[str, set[tuple[Constant, bool]]]
    """The thresholds that it is tested against, and whether each test cuts just above that."""
    bound: set[str]
    """The names whose value is compared with a logical variable."""

    calculated: dict[str, bool]
    """The names in expressions, and whether each must be a number or a date."""

    @classmethod
    def of(cls, program: Program) -> NameUsage:
        uses = cls(defaultdict(set), defaultdict(set), set(), {})
        bodies = [
            (rule.conclusion.atom.name, rule.types + rule.conditions)
            for rule in program.belief_rules
        ]
        bodies += ((line.head.name, line.conditions) for lines in program.strata for line in lines)
        for name, conditions in bodies:
            for literal in (c for c in conditions if isinstance(c, Literal)):
                uses.reads[name].add(literal.atom.name)
                if isinstance(literal.value, Var):
                    uses.bound.add(literal.atom.name)
                elif literal.op in ORDERINGS:
                    uses.cuts[literal.atom.name].add((literal.value, literal.op in _CUT_ABOVE))
        for test in concluded_tests(program):
            uses.reads[test].add(test.measured)
            uses.cuts[test.measured].add((test.bound, test.op in _CUT_ABOVE))
        for body in program.calculating:
            if isinstance(body, BeliefRule | Definition):
                name = (body.head if isinstance(body, Definition) else body.conclusion.atom).name
                for implied in implied_tests(body):
                    uses.reads[name].add(implied.atom.name)
                    uses.calculated[implied.atom.name] = implied.op != "="
        return uses

    @cached_property
    def bounds(self) -> Mapping[str, set[Constant]]:
        """The thresholds that each name is tested against."""
        return {name: {bound for bound, _ in cuts} for name, cuts in self.cuts.items()}

    def behind(self, names: Iterable[str]) -> set[str]:
        """The names, and all that lead to them."""
        return reachable(names, lambda name: self.reads.get(name, ()))


def keeps_unknown(program: Program) -> set[str]:
    """The names for which `?` and an empty cell are a value, as a rule or `var` line names it."""
    return {n for n, s in program.signatures.items() if UNKNOWN_VALUE in s.values}


def aligned(column: Column, signature: Signature) -> Column:
    """The column in the variable's values. A cell that it cannot have becomes unknown."""
    if signature.yes_no:
        places = [{TRUE: 0, FALSE: 1, None: UNKNOWN}[truth(value)] for value in column.values]
        return renumbered(column.name, signature.values, places, column.codes)
    return recode(column, signature.values) if signature.closed else column


def holds(column: Column, op: str, value: Constant) -> Mask:
    """The rows whose cell passes the test. An unknown cell passes none."""
    return np.array([*(passes(v, op, value) for v in column.values), False]).take(column.codes)


def column_atoms(program: Program, header: Iterable[str]) -> dict[str, Atom]:
    """The variable that each column stands for, if any: `Age`, or with arguments, `Noisy(a)`."""
    atoms = {}
    for name in header:
        atom = Atom(name)
        if name not in program.signatures and name.endswith(")"):
            with suppress(RuleError):
                atom = parse_atom(name, "<header>")
        if (known := program.signatures.get(atom.name)) and known.arity == len(atom.args):
            atoms[name] = atom
    return atoms


def evidence_columns(
    program: Program, header: Iterable[str], queried: Collection[Atom]
) -> set[str]:
    """The columns that name a variable, but for the queried ones' own."""
    own = {evolve(atom, name=getattr(atom.name, "measured", atom.name)) for atom in queried}
    return {name for name, atom in column_atoms(program, header).items() if atom not in own}


def evidence(
    program: Program, table: Table, queried: Collection[str], header: Iterable[str] = ()
) -> tuple[dict[Atom, Column], tuple[Diagnostic, ...]]:
    """The columns that are evidence, and warnings. `header` names any further columns."""
    uses, signatures = NameUsage.of(program), program.signatures
    used = uses.behind(program.concluded.union(queried)) - program.defined.keys()
    used -= {atom.name for atom in program.intervened if not atom.args}
    found, warnings = {}, list[Diagnostic]()
    atoms = column_atoms(program, (column.name for column in table.columns))
    for column in (c for c in table.columns if c.name in atoms and c.name not in queried):
        if (atom := atoms[column.name]).name in used and atom not in program.intervened:
            check_objects(program, atom)
            found[atom] = aligned(evolve(column, name=atom.name), signatures[atom.name])
            warnings += _unseen(column, signatures[atom.name], uses)
    present = {*header, *(column.name for column in table.columns)}
    stated = {literal.atom.name for fact in program.facts for literal in fact.literals}
    needed = uses.behind(queried)
    lacking = [n for n in sorted(used - present - stated - set(queried)) if not signatures[n].arity]
    spare = present - signatures.keys()
    for name in lacking:
        like = nearest(name, spare)
        misspelt = like is not None and like.casefold() == name.casefold()
        if misspelt or (name in needed and name not in program.concluded):
            message = f"the table has no column {printer.name(name)}, so it is unknown in every row"
            hint = "add the column, or a fact that holds for all the rows"
            if like:
                hint = f"is it the column {printer.name(like)}? The names must be the same"
            warnings.append(
                Diagnostic("missing-column", message, signatures[name].span, hint, "warning")
            )
    return found, tuple(warnings)


def _unseen(column: Column, signature: Signature, uses: NameUsage) -> Iterator[Diagnostic]:
    name, seen = signature.name, set(signature.values)
    ordered = name in uses.bounds or uses.calculated.get(name, False) or seen == {UNKNOWN_VALUE}
    numeric = not signature.closed and ordered
    if not signature.closed and (name in uses.bound or (name in uses.calculated and not numeric)):
        return
    sorts = set(map(sort_of, uses.bounds.get(name, ()))) or {NUMBER, DATE}
    if signature.yes_no:
        strange = [value for value in column.values if truth(value) is None]
    else:
        strange = [
            v for v in column.values if v not in seen and not (numeric and sort_of(v) in sorts)
        ]
    if not strange:
        return
    shown = ", ".join(map(printer.term, strange[:_SHOWN])) + ", ..." * (len(strange) > _SHOWN)
    effect = "are taken as unknown" if signature.closed else "pass only tests with !="
    message = (
        f"the rules have never seen {shown} in column {printer.name(name)}; such cells {effect}"
    )
    values = [printer.term(value) for value in signature.values]
    guesses = [(printer.term(v), nearest(printer.term(v), values)) for v in strange[:_SHOWN]]
    if signature.yes_no:
        hint = "a yes/no variable reads true/false, yes/no, t/f, y/n and 1/0"
    elif any(like for _, like in guesses):
        hint = (
            "did you mean "
            + ", ".join(f"{like} for {unseen}" for unseen, like in guesses if like)
            + "?"
        )
    elif numeric:
        wanted = "dates, such as 2025-06-01" if sorts == {DATE} else "numbers"
        hint = f"the rules compare it with {wanted}; leave a cell empty if it is unknown"
    else:
        hint = "they know " + " | ".join(values[:12]) + " | ..." * (len(values) > 12)
        hint += "" if signature.closed else "; list all its values in a var line"
    yield Diagnostic("unseen-value", message, signature.span, hint, "warning")


def coarsened(column: Column, signature: Signature, uses: NameUsage) -> Column:
    """The column with values merged where no rule can tell them apart."""
    if signature.closed or signature.name in uses.bound or signature.name in uses.calculated:
        return column
    cuts = sorted((*_size(bound), above) for bound, above in uses.cuts.get(signature.name, ()))
    named, kinds = signature.value_set, dict[object, int]()
    places = [
        kinds.setdefault((v,) if v in named else _gap(cuts, _size(v)), len(kinds))
        for v in column.values
    ]
    values = dict(zip(places, column.values, strict=True))
    return renumbered(column.name, list(values.values()), places, column.codes)


def _size(value: Constant) -> tuple[str, float]:
    """A key that orders the numbers among themselves, and the dates."""
    return sort_of(value), (instant(value) or 0) if isinstance(value, str) else value


def _gap(cuts: list[tuple[str, float, bool]], size: tuple[str, float]) -> tuple[str, int]:
    """The value's place among the cuts, each of which lies just below its bound or just above."""
    return size[0], bisect_right(cuts, (*size, False))


def derived(
    program: Program, columns: Mapping[Atom, Column], count: int, names: Iterable[str]
) -> dict[Atom, Column]:
    """The value in each row of defined names without arguments."""
    matcher, names = Matcher(program), list(names)
    stated, constants = FactBase(matcher).stated_world(), matcher.constants
    relations = dict(stated.relations)
    for atom, column in columns.items():
        if atom.name in relations and not atom.args:
            fact, yes_no = relations[atom.name], program.signatures[atom.name].yes_no
            otherwise = UNKNOWN if not fact.size else TRUE_ID if yes_no else fact.columns[0][0]
            values = np.append(constants.ids(column.values), otherwise)[column.codes]
            rows = (values == TRUE_ID if yes_no else values != UNKNOWN).nonzero()[0]
            relations[atom.name] = Relation((rows,) if yes_no else (rows, values[rows]))
    relations = dict(matcher.derive(Worlds(count, relations, stated.objects), names).relations)

    found = {}
    for name in names:
        kind, relation = program.defined[name], relations[name]
        values = np.full(count, constants.id(0 if kind in TOTALS else FALSE))
        if relation.size:
            static = len(relation.columns) == (kind != "exists")
            held = TRUE_ID if kind == "exists" else relation.columns[-1]
            values[slice(None) if static else relation.columns[0]] = held
        used, codes = np.unique(values, return_inverse=True)
        cells = [constants.values[value] for value in used]
        column = Column(name, tuple(cells), codes)
        wanted = (TRUE, FALSE) if kind == "exists" else [cell for cell in cells if cell != FALSE]
        found[Atom(name)] = recode(column, wanted)
    return found
