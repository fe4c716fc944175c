"""The passes of learning rules from relations: path mining, refinement, selection and writing."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator, Sequence

import numpy as np
from attrs import frozen

from ruledsl.diagnostics import Diagnostic, RuleError, Span, did_you_mean, plural
from ruledsl.learning.learned import Learned
from ruledsl.learning.progress import Progress, quiet
from ruledsl.learning.relations import completeness, writing
from ruledsl.learning.relations.clauses import ClauseCode
from ruledsl.learning.relations.facts import StatedFacts
from ruledsl.learning.relations.graph import FactGraph
from ruledsl.learning.relations.mining import PathMiner
from ruledsl.learning.relations.refinement import ClauseRefiner
from ruledsl.learning.relations.selection import (
    Candidates,
    ChosenRule,
    RuleSetSearch,
    SignificanceTest,
    best_by_j,
    select,
)
from ruledsl.learning.relations.targets import LearningTarget
from ruledsl.learning.relations.walks import WalkFinder
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.program.roles import state_names
from ruledsl.syntax.tree import Atom, Literal, Load

_MOST_CONDITIONS = 6
_LEAST_RULES, _RULES_A_TARGET = 100, 8  # the default limit is the greater of these
_MOST_CLASSES = 20
# The instances that a path may have, so that `infer` stays quick:
_INSTANCES_A_FACT, _LEAST_INSTANCES = 10, 50_000


@frozen
class RelationSettings:
    target: str | None = None
    top: int | None = None
    max_rules: int | None = None
    max_conditions: int | None = None
    ignore: tuple[str, ...] = ()


def learn(
    program: Program, path: str, settings: RelationSettings, progress: Progress = quiet
) -> Learned:
    facts = StatedFacts(program)
    names = _vocabulary(program, path, settings)
    wanted = _target_names(facts, names, path, settings.target)
    most_conditions = settings.max_conditions or _MOST_CONDITIONS
    most_instances = max(_LEAST_INSTANCES, _INSTANCES_A_FACT * len(facts))
    graph = FactGraph(facts, names)
    walks = WalkFinder(graph, min(2 * most_instances, program.limits.instances // 4))
    miner = PathMiner(graph, most_conditions, walks.room // 2)
    targets = [target for name in wanted for target in _targets(walks, name) if target.size]

    # `causes` makes a name false where it is not stated, which the best rules by J do without.
    closed = set(program.defined)
    if settings.top is None:
        closed |= names - graph.uncertain - (program.combine.keys() - program.combining("causes"))
    candidates: dict[LearningTarget, Candidates] = {}
    for target in targets:
        progress("mining paths", len(candidates), len(targets))
        candidates[target] = miner.candidates(target)
    complete = completeness.estimate(
        [(len(coverage.examples), coverage.precision) for _, coverage in clauses]
        for target, clauses in candidates.items()
        if not target.labelled
    )
    test = SignificanceTest(ClauseCode(graph), candidates)
    searches = [
        RuleSetSearch(
            ClauseRefiner(t, complete, closed, most_conditions, test.price), clauses, test
        )
        for t, clauses in candidates.items()
    ]
    if settings.top is None:
        most = settings.max_rules or max(_LEAST_RULES, _RULES_A_TARGET * len(targets))
        chosen = select(searches, most, progress)
    else:
        chosen = best_by_j(searches, settings.top, progress)

    heading = (
        f"Learned from {plural(len(facts), 'fact')} on {plural(len(facts.objects), 'object')}."
    )
    if not chosen:
        message = "no rule predicts these facts better than chance"
        note = Diagnostic("no-rules", message, Span.at(path), severity="warning")
        return Learned((heading, f"{message.capitalize()}."), (note,))
    remarks = textwrap.wrap(" ".join([heading, *_remarks(chosen, complete)]), 96)
    return Learned((*remarks, *writing.lines(chosen, program, causes=settings.top is None)))


def _remarks(chosen: Sequence[ChosenRule], complete: completeness.Completeness) -> Iterator[str]:
    yield "Include this file beside them."
    yield "A comment counts the stated facts among the atoms that its rule concludes."
    if not all(rule.target.labelled for rule in chosen):
        yield "Where too few negative facts are stated, a probability is that of a new fact,"
        yield "measured by hiding each fact in turn,"
        yield f"if {complete.share:.0%} of true facts are stated."


def _vocabulary(program: Program, path: str, settings: RelationSettings) -> frozenset[str]:
    """The names that rules may use. Those that chained rules conclude are more than their facts."""
    for name in (*settings.ignore, *filter(None, [settings.target])):
        if name not in program.signatures:
            hint = did_you_mean(name, program.signatures)
            raise RuleError(
                Diagnostic("unknown-name", f"no fact names {name}", Span.at(path), hint)
            )
    chained = program.concluded - program.unchained
    return frozenset(program.signatures.keys() - chained - set(settings.ignore))


def _target_names(
    facts: StatedFacts, names: frozenset[str], path: str, target: str | None
) -> list[str]:
    program = facts.program
    state = state_names(program.statements)

    def obstacle(name: str) -> str:
        signature = program.signatures[name]
        if name not in facts.true or not facts.true[name].size:
            return "no fact states it to be true"
        if name not in names:
            return "the file's own rules conclude it"
        if name in state:
            return f"{state[name]} reads it, so belief rules may not conclude it"
        if signature.arity not in (1, 2):
            return f"it has {plural(signature.arity, 'argument')}, and a target has one or two"
        if signature.yes_no:
            return ""
        if signature.arity == 2:
            return "a target with two arguments must be yes/no"
        classes = len(np.unique(facts.true[name].columns[1]))
        fits = 1 < classes <= _MOST_CLASSES
        return "" if fits else f"it has {plural(classes, 'value')}, not 2 to {_MOST_CLASSES}"

    if target is not None:
        if why := obstacle(target):
            span = program.signatures[target].span
            raise RuleError(Diagnostic("unfit-target", f"{target} cannot be learned: {why}", span))
        return [target]
    types = {line.name for line in program.statements if isinstance(line, Load) and line.key}
    if learnable := [name for name in facts.true if name not in types and not obstacle(name)]:
        return [
            name for name in learnable if name in facts.false
        ] or learnable  # yes/no names first
    message = "there is nothing to learn: no relation of one or two arguments can be a target"
    hint = 'state facts such as Parent(ann, bob), or load them: load * from "triples.tsv"'
    raise RuleError(Diagnostic("no-facts", message, Span.at(path), hint))


def _targets(walks: WalkFinder, name: str) -> Iterator[LearningTarget]:
    """One target for a yes/no name, and otherwise one for each value against the rest."""
    facts = walks.graph.facts
    rows = facts.true[name]
    if name in facts.false:
        yield LearningTarget(walks, Literal(Atom(name)), rows, facts.false[name])
        return
    objects, values = Relation(rows.columns[:1]), rows.columns[1]
    for value in np.unique(values).tolist():
        conclusion = Literal(Atom(name), "=", facts.constants.values[value])
        yield LearningTarget(
            walks, conclusion, objects.take(values == value), objects.take(values != value)
        )
