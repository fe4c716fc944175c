"""The learned model as statements, refitted and replayed by the interpreter."""

from __future__ import annotations

import typing
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import groupby

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.types import Mask
from ruledsl.data.cells import in_order
from ruledsl.data.trace import Trace
from ruledsl.dynamics.likelihood.replay import Replay
from ruledsl.dynamics.rewards import DONE
from ruledsl.learning.traces.clauses.clause import unclaimed
from ruledsl.learning.traces.clauses.writer import ClauseWriter
from ruledsl.learning.traces.endings import LearnedEndings
from ruledsl.learning.traces.fitting import fit_identified
from ruledsl.learning.traces.items import SyntheticItem
from ruledsl.learning.traces.relational.candidates import ActionClause
from ruledsl.learning.traces.relational.features import Named
from ruledsl.learning.traces.relational.log import Log
from ruledsl.learning.traces.rewards import Rewards
from ruledsl.learning.traces.search.space import HypothesisSpace
from ruledsl.program.build import build
from ruledsl.program.includes import Readers
from ruledsl.program.model import Program
from ruledsl.syntax import tree
from ruledsl.syntax.tree import ActionRule, Atom, Literal, Statement

_NO_FILES = typing.cast(Readers, None)  # learned statements include and load nothing

_Line = Statement | str


@frozen(eq=False)
class WorldModel:
    space: HypothesisSpace
    trace: Trace
    """To which the probabilities are fitted. It lacks the items' values."""
    clauses: Mapping[ActionClause, str]
    """Each with its comment."""
    items: Mapping[str, SyntheticItem]
    rewards: Rewards
    endings: LearnedEndings

    def fitted(self, clauses: Sequence[ActionClause]) -> WorldModel:
        """The model with these clauses, sorted and refitted, less those that do nothing."""
        log = self.space.log
        switches = [clause for name, item in self.items.items() for clause in item.clauses(name)]
        clauses = sorted(dict.fromkeys([*clauses, *switches]), key=lambda c: _sort_key(log, c))
        clauses = _without_idle(self.space, clauses)
        draft = evolve(self, clauses=dict.fromkeys(clauses, ""))
        fit = fit_identified(draft.program, self.trace)
        tried: dict[ActionClause, str] = {}
        for k, clause in enumerate(clauses):
            if k in fit.counts:
                refitted, comment = _refitted(log, clause, fit.probabilities[k], fit.counts[k])
                tried[refitted] = comment
            elif clause.is_zero:  # it draws nothing, but may be what overrides a certain rule
                tried[clause] = ""
            elif clause.only_keeps:
                tried[clause] = "keeps it so"
        distinct = {(c.trigger, c.outcomes): c for c in _without_idle(self.space, list(tried))}
        return evolve(self, clauses={clause: tried[clause] for clause in distinct.values()})

    def unproduced(self) -> set[str]:
        """The predicates at fault in impossible steps: those mispredicted, or else all changed."""
        impossible = self.impossible(self.trace)
        if not impossible.any():
            return set()
        step, atom, value, probability, happened, _ = self._replay.forecast()
        wrong = probability == ~happened
        faulty = impossible[step] & np.where(np.isin(step, step[wrong]), wrong, happened)
        changes = set(zip(atom[faulty].tolist(), value[faulty].tolist(), strict=True))
        return {self._replay.literal(*change).atom.name for change in changes}

    def impossible(self, trace: Trace) -> Mask:
        """The steps to which the written rules give probability 0."""
        replay = self._replay if trace is self.trace else Replay(self.program, trace)
        return np.isinf(replay.log_likelihood())

    @cached_property
    def _replay(self) -> Replay:
        return Replay(self.program, self.trace)

    @cached_property
    def program(self) -> Program:
        return build([line for line in self.lines if isinstance(line, Statement)], _NO_FILES)

    @cached_property
    def lines(self) -> tuple[_Line, ...]:
        return tuple(_lines(self))


def _without_idle(space: HypothesisSpace, clauses: list[ActionClause]) -> list[ActionClause]:
    acting = [clause for clause in clauses if not clause.is_zero]
    return [c for c in clauses if not (c.is_zero and _is_idle(space, c, acting))]


def _is_idle(space: HypothesisSpace, zero: ActionClause, acting: Sequence[ActionClause]) -> bool:
    """Whether a clause of probability 0 overrides nothing but what a certain clause silences."""
    log, specificity = space.log, space.specificity
    overridden = [clause for clause in acting if zero.overrides(clause, specificity)]
    if any(len(clause.names) > 1 or clause.is_certain for clause in overridden):
        return False
    return not overridden or any(
        {*map(log.variable, certain.heads)}.issuperset(map(log.variable, zero.heads))
        and not any(other.overrides(certain, specificity) for other in acting)
        for certain in acting
        if certain.is_certain and certain.action == zero.action and not certain.body
    )


def _sort_key(log: Log, clause: ActionClause) -> tuple[object, ...]:
    """By action, then the certain rules, then by effect with each rule before its exceptions."""
    names = [] if clause.is_certain else sorted(clause.names)
    terms = (term for feature in clause.body for term in feature.given)
    named = (log.constants[term.code] for term in terms if isinstance(term, Named))
    return clause.action or "", names, len(clause.body), [(isinstance(c, str), c) for c in named]


def _refitted(
    log: Log, clause: ActionClause, probabilities: Sequence[float], counts: Sequence[float]
) -> tuple[ActionClause, str]:
    """The clause with its fitted probabilities, and a comment that gives its counts.

    An effect that never happened stays at probability 0, since it may override another rule.
    """
    outcomes = zip(probabilities, counts, clause.outcomes, strict=False)
    drawn = sorted(((p, n, heads) for p, n, (_, heads) in outcomes if p), key=lambda o: -o[0])
    if stopped := unclaimed(log, clause.heads, ((p, heads) for p, _, heads in drawn)):
        drawn.append((0.0, 0.0, stopped))
    comment = f"{', '.join(f'{n:.0f}' for _, n, _ in drawn)} of {sum(counts):.0f}"
    return evolve(clause, outcomes=tuple((p, heads) for p, _, heads in drawn)), comment


def _lines(model: WorldModel) -> Iterator[_Line]:
    """Declarations, definitions, items, a paragraph of rules for each action, and rewards."""
    log, clauses, items, paid = model.space.log, model.clauses, model.items, model.rewards
    bodies = *(term.body for term in paid.amounts), *model.endings.bodies
    trials = {name: ActionClause.of(item.trial, 1) for name, item in items.items()}
    writer = ClauseWriter(model.space, [*clauses, *trials.values()], bodies)
    rules = [evolve(writer.rule(clause), comment=comment) for clause, comment in clauses.items()]
    hidden: list[Statement] = []
    for name, trial in trials.items():
        rule = writer.rule(trial)
        assert rule.action is not None
        prior = tree.Percept(items[name].prior, (Literal(Atom(name)),))
        hidden.append(tree.Item(name, rule.conditions, rule.action, rule.effects[0]))
        hidden.append(tree.Fact((prior,), comment="when an episode starts"))
    endings = [writer.ending(body) for body in model.endings.bodies if DONE not in log.facts]
    comment = "" if paid.is_exact else "on average"
    rewards = [evolve(writer.reward(*line), comment=comment) for line in paid.amounts.items()]
    definitions = [*writer.glossary.definitions, *endings]
    quantifies = any(head.sign and head.frees for clause in clauses for head in clause.heads)
    codes = [*log.only_arguments.tolist(), *(log.unlisted.tolist() if quantifies else ())]
    unlisted = in_order(log.constants[code] for code in codes)
    letters = _one_letter_objects([*definitions, *hidden, *rules, *rewards])
    if objects := tuple(dict.fromkeys([*unlisted, *letters])):
        yield from ("", tree.ObjectDeclaration(objects))
    yield from action_declaration(log.arities, rules)
    by_action = (list(same) for _, same in groupby(rules, lambda r: r.action and r.action.name))
    paragraphs: list[Sequence[Statement]] = [
        _ranges(log, rules),
        definitions,
        hidden,
        *by_action,
        rewards,
    ]
    for paragraph in filter(None, paragraphs):
        yield ""
        yield from paragraph


def _ranges(log: Log, rules: Sequence[ActionRule]) -> list[tree.VarDeclaration]:
    """The logged range of each quantity that a rule calculates."""
    effects = (effect for rule in rules for effect in rule.effects)
    calculated = {effect.atom.name for effect in effects if isinstance(effect, tree.Calculation)}
    return [
        tree.VarDeclaration(Atom(name, ("_",) * log.facts[name].arity), range(q.low, q.high + 1))
        for name, q in log.quantities.items()
        if name in calculated
    ]


def action_declaration(arities: Mapping[str, int], rules: Sequence[ActionRule]) -> Iterator[_Line]:
    """Declares the logged actions that no rule names."""
    named = {rule.action.name for rule in rules if rule.action}
    if others := [Atom(name, ("_",) * n) for name, n in arities.items() if name not in named]:
        yield from ("", tree.ActionDeclaration(tuple(others)))


def _one_letter_objects(statements: Sequence[Statement]) -> list[str]:
    """Undeclared, these would be taken for logical variables that lack a `forall`."""
    parts = (part for s in statements for part in (*tree.conditions_of(s), *tree.stated_by(s)))
    atoms = [part.atom for part in parts if isinstance(part, Literal)]
    atoms += [
        s.action
        for s in statements
        if isinstance(s, ActionRule | tree.Item | tree.Reward) and s.action
    ]
    terms = (term for atom in atoms for term in atom.args if isinstance(term, str))
    return sorted({term for term in terms if len(term) == 1})
