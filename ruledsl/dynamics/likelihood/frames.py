"""A trace's states (frames) as arrays, and the matching of rules in batches of logged steps.

Each step of a batch is one world of the matcher.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from attrs import evolve

from ruledsl.arrays.keys import Index, expand_ranges, group, run_starts
from ruledsl.arrays.ragged import Grouping, joined
from ruledsl.arrays.types import EMPTY, Ids
from ruledsl.data.trace import NO_FRAME, Trace
from ruledsl.diagnostics import NOWHERE, Diagnostic, RuleError, Span, did_you_mean
from ruledsl.dynamics.draws import Draws
from ruledsl.dynamics.rules import ANY_ACTION, ActionRules, Templates
from ruledsl.dynamics.step import BitLogic, Bodies, StepInstances
from ruledsl.dynamics.symbols import Symbols
from ruledsl.match.instances import Matches
from ruledsl.match.matcher import Matcher
from ruledsl.match.patterns import Worlds
from ruledsl.match.query import Bindings
from ruledsl.match.relation import Relation
from ruledsl.program.model import Program
from ruledsl.program.signatures import arity_clash
from ruledsl.syntax import printer, tree
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import Atom, Literal, Var

_BATCH_LITERALS = 500_000  # literals of the states that are worked on at a time


class FrameAssignments(NamedTuple):
    """What holds in each of some worlds."""

    world: Ids
    atom: Ids
    value: Ids

    @staticmethod
    def join(parts: Sequence[FrameAssignments]) -> FrameAssignments:
        return FrameAssignments(*(joined(part[column] for part in parts) for column in range(3)))


class Frames:
    """A trace in the numbers of a symbol table. It is checked against the program."""

    def __init__(self, trace: Trace, symbols: Symbols) -> None:
        program = symbols.program
        if faults := [*_action_faults(trace, program), *_literal_faults(trace, program)]:
            raise RuleError(*faults)
        self.trace, self._symbols = trace, symbols
        literals = trace.literals
        symbols.multi_valued.update(one.atom.name for one in literals if one.value != TRUE)
        self._atoms, self._values = symbols.of(literals)
        self._stated = np.array(
            [one.atom.name not in program.defined for one in literals], np.bool_
        )
        self.actions = symbols.actions.of(trace.actions)

        opens = run_starts(trace.episodes)
        self.episode_start = opens.nonzero()[0][opens.cumsum() - 1]
        """For each step, the first of its episode."""
        following = np.where(np.append(opens[1:], True), NO_FRAME, np.roll(trace.before, -1))
        self.after = np.where(trace.after == NO_FRAME, following, trace.after)

    def ago(self, lag: int) -> Ids:
        """For each step, the frame of `lag` steps earlier, or else its episode's first."""
        steps = np.arange(len(self.trace))
        earlier: Ids = np.maximum(steps - min(lag, len(steps)), self.episode_start)
        return self.trace.before.take(earlier)

    def rows(self, frames: Ids) -> FrameAssignments:
        """What holds in each frame. Defined atoms are left out, since definitions decide them."""
        world, literal = self.trace.gather(frames)
        if not self._stated.all():
            world, literal = world[self._stated[literal]], literal[self._stated[literal]]
        return FrameAssignments(world, self._atoms[literal], self._values[literal])

    def batches(self, frames: Ids, extra: int = 0) -> Iterator[slice]:
        """Runs of the frames that hold a batch's literals, counting `extra` more for each."""
        batch = (np.diff(self.trace.starts)[frames] + 1 + extra).cumsum() // _BATCH_LITERALS
        starts = run_starts(batch).nonzero()[0].tolist()
        return map(slice, starts, [*starts[1:], len(frames)])

    def objects(self) -> tuple[Ids, Relation]:
        """The number of each step's set of objects, and the sets as a relation.

        A step has the objects that its episode has named so far.
        """
        trace, constants = self.trace, self._symbols.constants
        named = [*(one.atom.args for one in trace.literals), *(a.args for a in trace.actions)]
        named += trace.object_lists
        sizes = np.array(list(map(len, named)))
        members = constants.ids(_constants(term for terms in named for term in terms))
        firsts = []
        for batch in self.batches(trace.before):
            steps = np.arange(batch.start, batch.stop)
            world, literal = trace.gather(trace.before[batch])
            step = np.concatenate([steps[world], steps, steps])
            listed = trace.listed[batch] + len(trace.actions)
            source = joined([literal, np.append(trace.taken[batch], listed) + len(trace.literals)])
            step, source = self._earliest(step, source)
            owner, place = expand_ranges((sizes.cumsum() - sizes)[source], sizes[source])
            firsts.append((step[owner], members[place]))
        step, member = self._earliest(*(joined(part[k] for part in firsts) for k in (0, 1)))

        arrivals = {step: new.tolist() for step, new in Grouping(step, 0, member)}
        always = frozenset(constants.ids(_named_objects(self._symbols.program)).tolist())
        changes = sorted({*arrivals, *self.episode_start.tolist()})
        sets: dict[frozenset[int], int] = {}
        numbers, present = [], always
        for change in changes:
            present = always if self.episode_start[change] == change else present
            present = present.union(arrivals.get(change, ()))
            numbers.append(sets.setdefault(present, len(sets)))
        by_step = np.repeat(numbers, np.diff(changes, append=len(trace)).astype(np.intp))
        rows = [(number, member) for each, number in sets.items() for member in sorted(each)]
        return by_step.astype(np.int32), Relation.of(rows, 2)

    def _earliest(self, step: Ids, thing: Ids) -> tuple[Ids, Ids]:
        """The first step at which each episode has each thing."""
        first, labels = group([self.episode_start[step], thing])
        earliest = step[first]
        np.minimum.at(earliest, labels, step)
        return earliest, thing[first]


def _constants(terms: Iterable[tree.Term]) -> Iterator[Constant]:
    return (term for term in terms if not isinstance(term, Var))


def _named_objects(program: Program) -> list[Constant]:
    """The objects that the file names outside its facts. A trace's states replace the facts."""
    named: set[tree.Term] = set()
    for statement in program.statements:
        if isinstance(statement, tree.ObjectDeclaration):
            named.update(statement.objects)
        elif not isinstance(statement, tree.Fact):
            named.update(tree.terms_of(statement))
    return [name for name in program.objects if name in named]


def _action_faults(trace: Trace, program: Program) -> Iterator[Diagnostic]:
    _, steps = np.unique(trace.taken, return_index=True)
    firsts = {trace.actions[trace.taken[s]].name: s for s in sorted(steps.tolist(), reverse=True)}
    for name, step in reversed(firsts.items()):
        arity, span = len(trace.actions[trace.taken[step]].args), trace.span(step)
        if name not in program.actions:
            line = tree.ActionDeclaration((Atom(name, (tree.BLANK,) * arity),))
            known = map(printer.name, program.actions)
            hint = did_you_mean(printer.name(name), known, f"declare it with: {line}")
            message = f"there is no action {printer.name(name)}"
            yield Diagnostic("unknown-action", message, span, hint)
        elif arity != program.actions[name]:
            yield arity_clash(name, arity, span, program.actions[name], NOWHERE)


def _literal_faults(trace: Trace, program: Program) -> Iterator[Diagnostic]:
    examples = {literal.atom.name: number for number, literal in enumerate(trace.literals)}
    for name, number in examples.items():
        literal, known = trace.literals[number], program.signatures.get(name)
        if known is None or name in program.defined:
            continue
        if (arity := len(literal.atom.args)) != known.arity:
            yield arity_clash(name, arity, _first_line(trace, number), known.arity, known.span)
        elif known.yes_no != (literal.value == TRUE) and (known.yes_no or TRUE not in known.values):
            kind = "is a yes/no variable" if known.yes_no else "has other values"
            yield Diagnostic(
                "unknown-value",
                f"the trace has {literal}, but in the rules {printer.name(name)} {kind}",
                _first_line(trace, number),
                "write the variable the same way in both",
                related=((known.span, "the rules' use"),),
            )


def _first_line(trace: Trace, literal: int) -> Span:
    frames = trace.starts.searchsorted((trace.members == literal).nonzero()[0], "right") - 1
    return trace.span(int((np.isin(trace.before, frames) | np.isin(trace.after, frames)).argmax()))


class StepBatch(NamedTuple):
    """A batch of steps, numbered from 0."""

    states: Sequence[FrameAssignments]
    """For each lag in use."""
    actions: Ids
    objects: Relation


class StepMatcher:
    """Matches the rules in steps whose states are known, which leaves only the draws."""

    def __init__(self, rules: ActionRules, matcher: Matcher, symbols: Symbols) -> None:
        self._rules, self._matcher, self._symbols = rules, matcher, symbols
        self._patterns = {
            k: matcher.pattern(rules.conditions[k], rules.variables[k], rule.action, rule.span)
            for k, rule in ((k, rules.all[k]) for k in rules.lifted)
        }
        self._reads: list[set[str]] = [set() for _ in rules.lags]
        for condition in (c for k in rules.lifted for c in rules.conditions[k]):
            if isinstance(condition, Literal):
                self._reads[condition.lag].add(condition.atom.name)

        plain = rules.plain_matches()
        bodies = ([c for c in body if isinstance(c, Literal)] for body in rules.conditions)
        self._bodies = Bodies(
            Templates(zip(bodies, rules.variables, strict=True), symbols.atoms), plain
        )
        self._plain_actions = rules.actions(plain)
        self.weight = (len(symbols.atoms) + len(plain)) // 16 if len(plain) else 0
        """The memory that a world takes besides its literals, counted in literals."""

    def draws(self, steps: StepBatch) -> Draws:
        matches = Matches.of(self._lifted(steps), *self._plain(steps))
        instances = StepInstances(matches, self._rules, self._symbols)
        present = values_at(steps.states[0], instances.world, instances.atom, self._symbols)
        return Draws.of(instances, np.ones(len(matches), np.bool_), present, self._symbols)

    def _plain(self, steps: StepBatch) -> tuple[Ids, Ids]:
        """The rules without logical variables that apply, and their worlds."""
        if not len(self._rules.plain):
            return EMPTY, EMPTY
        logic, states = BitLogic(len(steps.actions), self._symbols.constants), []
        read = self._symbols.defaults[: self._bodies.tests.atom.max(initial=0) + 1]
        for world, atom, value in steps.states:
            states.append(values := logic.fixed(read))
            wanted = atom < len(read)
            values[atom[wanted], world[wanted]] = value[wanted]
        rule, world = logic.where(
            logic.both(
                self._bodies.hold(logic, states), taken(logic, self._plain_actions, steps.actions)
            )
        )
        return self._rules.plain[rule], world

    def _lifted(self, steps: StepBatch) -> list[tuple[int, Sequence[Var], Bindings]]:
        if not self._patterns:
            return []
        present, *past = (
            self._worlds(rows, names, steps)
            for rows, names in zip(steps.states, self._reads, strict=True)
        )
        worlds, actions = evolve(present, past=tuple(past)), {}
        named = self._symbols.actions
        for kind, worlds_taking in Grouping(named.kinds[steps.actions], 0):
            arity = self._symbols.program.actions[name := named.names[kind]]
            actions[name] = Relation(
                (worlds_taking, *named.arguments(steps.actions[worlds_taking], arity))
            )
        return [
            (number, self._rules.variables[number], pattern.match(worlds, actions))
            for number, pattern in self._patterns.items()
        ]

    def _worlds(self, rows: FrameAssignments, names: set[str], steps: StepBatch) -> Worlds:
        wanted = names | self._matcher.reads(names)
        relations = self._symbols.relations(rows.atom, rows.value, wanted, rows.world)
        return self._matcher.derive(Worlds(len(steps.actions), relations, steps.objects), names)


def taken(logic: BitLogic, named: Ids, actions: Ids) -> Ids:
    """Whether each instance's action, `named`, is the one taken, by world."""
    distinct, places = np.unique(named, return_inverse=True)
    return logic.pack((distinct[:, None] == actions) | (distinct[:, None] == ANY_ACTION))[places]


def values_at(rows: FrameAssignments, world: Ids, atom: Ids, symbols: Symbols) -> Ids:
    row = Index([rows.world, rows.atom]).find([world, atom])
    return np.where(row >= 0, np.append(rows.value, 0)[row], symbols.defaults[atom])


def differences(
    before: FrameAssignments, after: FrameAssignments, symbols: Symbols
) -> FrameAssignments:
    """The variables that changed, with their new values."""
    row = Index([before.world, before.atom]).find([after.world, after.atom])
    new = np.append(before.value, -1)[row] != after.value
    gone = np.ones(len(before.atom) + 1, np.bool_)
    gone[row] = False
    lost = FrameAssignments(before.world, before.atom, symbols.defaults[before.atom])
    return FrameAssignments(
        *(joined([now[new], old[gone[:-1]]]) for now, old in zip(after, lost, strict=True))
    )
