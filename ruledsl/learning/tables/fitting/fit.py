"""Fitting given rules' probabilities to a table, by maximum likelihood.

With no blanks, each variable's rules are fitted alone, by `conditional`. Otherwise that is the
maximisation step of expectation-maximisation (EM), and `em` is the expectation step.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Container, Iterator, Mapping
from itertools import filterfalse
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.digraph import reachable, strong_components
from ruledsl.arrays.types import Floats
from ruledsl.belief.bayes.construction.cpt import POINT
from ruledsl.belief.tables.columns import NameUsage, aligned, evidence
from ruledsl.data.table import UNKNOWN, Column, Table
from ruledsl.diagnostics import Diagnostic, plural
from ruledsl.learning.progress import Progress, quiet
from ruledsl.learning.squarem import squarem
from ruledsl.learning.tables.columns import find_column
from ruledsl.learning.tables.coverage import concluded_columns, observed_column
from ruledsl.learning.tables.fitting.conditional import ConditionalFit
from ruledsl.learning.tables.fitting.divorcing import divorced
from ruledsl.learning.tables.fitting.em import Completions
from ruledsl.program.measurements import with_test_columns
from ruledsl.program.model import Program, Signature
from ruledsl.syntax.tree import Atom, BeliefRule, Fact, Var

_FEW_ROWS = 10  # a rule that becomes certain on fewer rows gets a warning
_CONVERGED = 1e-4  # nats that a cycle of EM must gain for each rule; noise alone gives it 0.5
_UNNAMED = "\0other"  # stands for the values that no rule names


class TableFit(NamedTuple):
    probabilities: list[tuple[BeliefRule, float]]
    """A rule that the table cannot test is left out. A prior is given as its base rates."""
    notes: list[Diagnostic]


class _VariableFit(NamedTuple):
    numbers: list[int]
    """The places of a variable's rules in the program."""
    conditional: ConditionalFit


def fit(program: Program, table: Table, progress: Progress) -> TableFit:
    table = with_test_columns(program, table)
    program = _priors_as_base_rates(program, {column.name for column in table.columns})
    names = concluded_columns(program, table)
    cells, warnings = evidence(program, table, names)
    rules, notes = program.belief_rules, list(warnings)
    columns = {}
    for name in names:
        columns[name], unseen = observed_column(program, table, name)
        cells[Atom(name)] = aligned(
            table.columns[find_column(table, name)], program.signatures[name]
        )
        notes += unseen

    fits = _fit_by_em(program, cells, columns, progress) if len(table) else {}
    for name in names:
        if name not in fits:
            fits[name] = _conditional(program, len(rules), name, names, cells, columns[name])
            fits[name].conditional.maximise(np.ones(len(table)), progress)

    probabilities = {}
    for numbers, conditional in fits.values():
        for place, (probability, rows) in conditional.estimates().items():
            probabilities[numbers[place]] = probability
            if probability in (0, 1) and rows < _FEW_ROWS:
                notes += _few_rows_warning(rules[numbers[place]], probability, math.ceil(rows))
    notes += (
        _untested_warning(rule, fits)
        for index, rule in enumerate(rules)
        if index not in probabilities
    )
    return TableFit([(rules[index], p) for index, p in probabilities.items()], notes)


def _priors_as_base_rates(program: Program, columns: Container[str]) -> Program:
    """An uncertain fact on one of the table's columns is a rate over its rows."""

    def is_prior(fact: Fact) -> bool:
        first = fact.literals[0].atom
        return (
            first.name in program.uncertain - program.concluded
            and first.name in columns
            and not first.args
            and len(fact.literals) == len(fact.alternatives)
            and all(one.atom == first for one in fact.literals)
        )

    rates = [
        BeliefRule((), percept.probability, percept.literals[0], span=fact.span)
        for fact in filter(is_prior, program.facts)
        for percept in fact.alternatives
    ]
    if not rates:
        return program
    return evolve(
        program,
        belief_rules=(*program.belief_rules, *rates),
        facts=tuple(filterfalse(is_prior, program.facts)),
        concluded=program.concluded.union(rate.conclusion.atom.name for rate in rates),
    )


def _conditional(
    program: Program,
    written: int,
    name: str,
    filled: Collection[str],
    cells: Mapping[Atom, Column],
    column: Column,
) -> _VariableFit:
    """Variables that are not `filled` are inferred. The rules past the `written` ones are links."""
    rules = program.belief_rules
    numbers = [n for n, rule in enumerate(rules) if rule.conclusion.atom.name == name]
    inferred = tuple(rule for rule in rules if rule.conclusion.atom.name not in filled)
    part, links = evolve(program, belief_rules=inferred), sum(n >= written for n in numbers)
    return _VariableFit(
        numbers, ConditionalFit(part, [rules[n] for n in numbers], cells, column, links)
    )


def _fit_by_em(
    program: Program,
    cells: Mapping[Atom, Column],
    columns: Mapping[str, Column],
    progress: Progress,
) -> dict[str, _VariableFit]:
    """Fits the rules that conclude or read a variable with blank cells, or with no column."""
    written, rows = len(program.belief_rules), len(next(iter(columns.values())).codes)
    latent = _latent_columns(program, cells, columns, rows)
    sizes = {name: len(column.values) for name, column in latent.items()}
    program = divorced(program, {*columns, *latent} - _cyclic(NameUsage.of(program)), sizes)
    latent = _latent_columns(program, cells, columns, rows)
    while latent:
        completions, fits = _complete(program, written, cells, columns, latent)
        conditionals = {Atom(name): conditional for name, (_, conditional) in fits.items()}
        if not (opened := {name for name in latent if _has_open_rows(conditionals[Atom(name)])}):
            _iterate(completions, conditionals, latent.keys() <= columns.keys(), progress)
            return fits
        latent = {name: column for name, column in latent.items() if name not in opened}
    return {}


def _cyclic(usage: NameUsage) -> set[str]:
    components = strong_components(usage.reads)
    return {n for c in components for n in c if len(c) > 1 or n in usage.reads.get(n, ())}


def _latent_columns(
    program: Program,
    cells: Mapping[Atom, Column],
    observed: Collection[str],
    rows: int,
) -> dict[str, Column]:
    """The variables outside cycles that lead to an observed one, and that some rows lack."""
    usage = NameUsage.of(program)
    read = usage.behind(parent for name in observed for parent in usage.reads.get(name, ()))
    latent = {}
    for name in sorted(read.intersection(program.inferred) - _cyclic(usage)):
        signature = program.signatures[name]
        numeric = name in usage.bounds or name in usage.calculated
        column = cells.get(Atom(name), Column(name, (), np.full(rows, UNKNOWN)))
        if not signature.arity and (signature.closed or not numeric) and (column.codes < 0).any():
            latent[name] = _with_all_values(column, signature)
    return latent


def _with_all_values(column: Column, signature: Signature) -> Column:
    values = signature.values if signature.closed else (*signature.values, _UNNAMED)
    places = {value: place for place, value in enumerate(values)}
    codes = [*(places.get(value, len(values) - 1) for value in column.values), UNKNOWN]
    return Column(column.name, values, np.array(codes)[column.codes])


def _complete(
    program: Program,
    written: int,
    cells: Mapping[Atom, Column],
    columns: Mapping[str, Column],
    latent: Mapping[str, Column],
) -> tuple[Completions, dict[str, _VariableFit]]:
    """The completed rows of each family that has a latent variable, and a fit on them."""
    cells = {**cells, **{Atom(name): column for name, column in latent.items()}}
    usage, filled, families = NameUsage.of(program), sorted({*columns, *latent}), {}
    for name in filled:
        read = reachable(
            usage.reads.get(name, ()), lambda n: () if Atom(n) in cells else usage.reads.get(n, ())
        )
        if not latent.keys().isdisjoint({name, *read}):
            families[Atom(name)] = {Atom(n) for n in (name, *read) if Atom(n) in cells}
    used = {atom: cells[atom] for atom in cells if any(atom in f for f in families.values())}
    completions = Completions(used, families, list(map(Atom, latent)), program.limits)
    fits = {}
    for head in families:
        completed = completions.cells(head)
        fits[head.name] = _conditional(
            program, written, head.name, filled, completed, completed[head]
        )
    return completions, fits


def _has_open_rows(conditional: ConditionalFit) -> bool:
    """Whether some row leaves the variable with no distribution from which to fill a blank."""
    if conditional.way == "causes" or any(not rule.conditions for rule in conditional.rules):
        return False
    verdicts = conditional.verdicts(conditional.probabilities)
    return bool((verdicts.upper - verdicts.lower > POINT).any())


def _iterate(
    completions: Completions,
    fits: Mapping[Atom, ConditionalFit],
    anchored: bool,
    progress: Progress,
) -> None:
    """Runs EM. Unless every variable is `anchored` by a column, it first breaks symmetries."""
    edges = np.cumsum([len(conditional.rules) for conditional in fits.values()])[:-1]

    def gathered() -> Floats:
        return np.concatenate([conditional.probabilities for conditional in fits.values()])

    def assign(probabilities: Floats) -> None:
        for conditional, part in zip(fits.values(), np.split(probabilities, edges), strict=True):
            conditional.probabilities = part

    def step(probabilities: Floats) -> tuple[float, Floats]:
        assign(probabilities)
        total, counts = completions.expect({head: fits[head].likelihoods() for head in fits})
        for head, conditional in fits.items():
            conditional.maximise(counts[head], quiet)
        return total, gathered()

    start = gathered()
    if not anchored:  # EM cannot leave a start at which a variable's values all predict the same
        start *= np.where(start < 1, np.random.default_rng(0).uniform(0.9, 1, len(start)), 1)
    assign(squarem(step, start, _CONVERGED * len(start), progress))


def _few_rows_warning(rule: BeliefRule, probability: float, rows: int) -> Iterator[Diagnostic]:
    if probability != rule.probability:
        message = f"this rule becomes certain on the strength of {plural(rows, 'row')}"
        hint = "a certain rule beats all others; soften it if exceptions may exist"
        yield Diagnostic("few-rows", message, rule.span, hint, "warning")


def _untested_warning(rule: BeliefRule, columns: Container[str]) -> Diagnostic:
    head = rule.conclusion
    if head.atom.name not in columns:
        why = f"the table has no column for {head.atom}"
    elif isinstance(head.value, Var):
        why = "it concludes no fixed value"
    else:
        why = f"it applies to no row in which {head.atom} is known"
    return Diagnostic(
        "not-fitted", f"this rule keeps its probability: {why}", rule.span, severity="warning"
    )
