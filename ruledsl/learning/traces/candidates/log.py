"""A trace as relations that can be joined with any of its steps."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import product

import numpy as np
from attrs import frozen

from ruledsl.arrays.keys import group
from ruledsl.arrays.types import Ids, Mask
from ruledsl.data.trace import Trace
from ruledsl.learning.traces.bits import Floats
from ruledsl.learning.traces.candidates.terms import (
    NEXT,
    Body,
    Feature,
    Free,
    Holds,
    Pattern,
    Term,
    needs,
)
from ruledsl.match.relation import Relation, concatenate
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import Literal, Var

NOTHING = 0
"""The code of no object, where a term names none."""


@frozen(eq=False)
class Facts:
    """The atoms of one name. Frames that agree on them share a version."""

    name: str
    valued: bool
    """Whether the last column is a many-valued variable's value."""
    rows: Relation
    """The version, then the arguments."""
    versions: Ids
    """Each frame's."""

    @property
    def width(self) -> int:
        return len(self.rows.columns) - 1

    @property
    def arity(self) -> int:
        return self.width - self.valued

    @cached_property
    def seen(self) -> tuple[Ids, ...]:
        """The codes that occur in each column."""
        return tuple(np.flatnonzero(np.bincount(column)) for column in self.rows.columns[1:])

    def at(self, frames: Ids) -> tuple[Ids, tuple[Ids, ...]]:
        """Each atom of each frame: the frame's place, and the arguments."""
        places, rows = self.rows.index((0,)).join([self.versions[frames]])
        return places, tuple(column[rows] for column in self.rows.columns[1:])

    def has(self, frames: Ids, columns: tuple[Ids, ...]) -> Mask:
        """Whether each frame has an atom that starts so."""
        return self.rows.find([self.versions[frames], *columns]) >= 0


@frozen(eq=False)
class Effect:
    """A name's atoms becoming true (or taking a value), or becoming false, and where they do."""

    name: str
    sign: bool
    steps: Ids
    columns: tuple[Ids, ...]


class Log:
    def __init__(self, trace: Trace, history: int = 0, constants: Iterable[Constant] = ()) -> None:
        """`constants` keep the codes that they have in another log."""
        self.trace = trace
        self.size = len(trace)
        self.constants: list[Constant] = [""]
        self._codes: dict[Constant, int] = {}
        for constant in constants:
            self.code(constant)
        self.episodes = trace.episodes
        used, places = np.unique(np.append(trace.before, trace.after), return_inverse=True)
        self.frames = {0: places[: self.size], NEXT: places[self.size :]}
        """Each step's frame, by lag."""
        starts = np.searchsorted(self.episodes, self.episodes)
        self.history = min(history, int((np.arange(self.size) - starts).max(initial=0)))
        for lag in range(1, self.history + 1):
            self.frames[lag] = self.frames[0][np.maximum(np.arange(self.size) - lag, starts)]
        self.facts = self._read_facts(used)
        self._read_actions()
        self.listed = [[self.code(name) for name in names] for names in trace.object_lists]

    def code(self, constant: Constant | Var) -> int:
        assert not isinstance(constant, Var)
        if constant not in self._codes:
            self._codes[constant] = len(self.constants)
            self.constants.append(constant)
        return self._codes[constant]

    def _read_facts(self, frames: Ids) -> dict[str, Facts]:
        literals = self.trace.literals
        owners, members = self.trace.gather(frames)
        named: dict[str, list[int]] = defaultdict(list)
        for number in np.flatnonzero(np.bincount(members)).tolist():
            named[literals[number].atom.name].append(number)
        names, places = np.zeros((2, len(literals)), np.int32)
        for code, numbers in enumerate(named.values()):
            names[numbers], places[numbers] = code, np.arange(len(numbers))
        by_name = Relation((names[members],)).index((0,))
        facts = {}
        for code, (name, numbers) in enumerate(named.items()):
            own = by_name.join([np.array([code])])[1]
            atoms = [literals[number] for number in numbers]
            facts[name] = self._versioned(atoms, owners[own], places[members[own]], len(frames))
        return dict(sorted(facts.items()))

    def _versioned(self, literals: list[Literal], owners: Ids, atoms: Ids, frames: int) -> Facts:
        valued = literals[0].value != TRUE
        cells = [[self.code(t) for t in (a.terms if valued else a.atom.args)] for a in literals]
        table = Relation.of(cells, len(cells[0]))
        marks = np.random.default_rng(0).integers(1, 2**63, len(literals), np.uint64)
        prints = np.zeros(frames, np.uint64)  # a sum of random marks tells sets of atoms apart
        np.add.at(prints, owners, marks[atoms])
        _, first, versions = np.unique(prints, return_index=True, return_inverse=True)
        kept = first[versions[owners]] == owners
        rows = Relation((versions[owners[kept]], *table.take(atoms[kept]).columns))
        return Facts(literals[0].atom.name, valued, rows, versions)

    def _read_actions(self) -> None:
        atoms, taken = self.trace.actions, self.trace.taken
        used = [atoms[number] for number in np.unique(taken).tolist()]
        self.arities = dict(sorted((atom.name, len(atom.args)) for atom in used))
        """Each action's number of arguments."""
        codes = {name: code for code, name in enumerate(self.arities)}
        names = np.array([codes.get(atom.name, -1) for atom in atoms], np.int32)[taken]
        self.taking = {name: names == code for name, code in codes.items()}
        arguments = np.zeros((len(atoms), max((len(a.args) for a in atoms), default=0)), np.int32)
        for number, atom in enumerate(atoms):
            arguments[number, : len(atom.args)] = [self.code(term) for term in atom.args]
        self.arguments = tuple(arguments[taken].T.copy())

    def steps_of(self, action: str | None) -> Ids:
        return np.arange(self.size) if action is None else np.flatnonzero(self.taking[action])

    def takes(self, action: str | None, steps: Ids) -> Mask:
        return np.ones(len(steps), np.bool_) if action is None else self.taking[action][steps]

    @cached_property
    def numbers(self) -> Floats:
        """Each constant as a number, and NaN for a text."""
        usable = (np.nan if isinstance(c, str) or abs(c) > 1e300 else c for c in self.constants)
        return np.fromiter(usable, np.float64)

    @cached_property
    def effects(self) -> list[Effect]:
        """Each kind of change that occurs, the commonest first."""
        found = []
        for facts in self.facts.values():
            before, after = self.frames[0], self.frames[NEXT]
            steps = np.flatnonzero(facts.versions[before] != facts.versions[after])
            for sign in (True,) if facts.valued else (True, False):
                having, lacking = (after, before) if sign else (before, after)
                places, columns = facts.at(having[steps])
                own = steps[places]
                new = ~facts.has(lacking[own], columns)
                if facts.name in self.gappy:
                    new &= facts.has(lacking[own], columns[:-1])
                if new.any():
                    found.append(Effect(facts.name, sign, own[new], tuple(c[new] for c in columns)))
        return sorted(found, key=lambda effect: -len(effect.steps))

    @cached_property
    def gappy(self) -> frozenset[str]:
        """Names that lose their values. No rule can do that, so a missing value is an unknown."""

        def loses(facts: Facts) -> bool:
            steps, columns = facts.at(self.frames[0])
            return not facts.has(self.frames[NEXT][steps], columns[:-1]).all()

        return frozenset(name for name, f in self.facts.items() if f.valued and loses(f))

    @cached_property
    def fluents(self) -> frozenset[str]:
        return frozenset(effect.name for effect in self.effects)

    @cached_property
    def with_past(self) -> frozenset[str]:
        """The names that are not always as they were a step ago."""
        now, last = self.frames[0], self.frames[min(self.history, 1)]
        return frozenset(
            n for n, f in self.facts.items() if (f.versions[now] != f.versions[last]).any()
        )

    def variable(self, head: Holds) -> Pattern:
        """What an effect sets, whatever to."""
        pattern = head.pattern
        return Pattern(pattern.name, pattern.terms[: self.facts[pattern.name].arity])

    def reads_value(self, pattern: Pattern) -> bool:
        """Whether the pattern's one blank is a many-valued variable's value."""
        places = [blank.place for blank in pattern.blanks]
        return self.facts[pattern.name].valued and places == [len(pattern.terms) - 1]

    def implies_type(self, body: Body, term: Term, kind: str) -> bool:
        """Whether some changing atom of the body has only ever had that kind of object there."""
        types, frames = self.facts[kind], self.frames[0]
        for holds in (f for f in body if isinstance(f, Holds) and f.sign and term in f.given):
            facts = self.facts[holds.pattern.name]
            distinct = frames[group([facts.versions[frames], types.versions[frames]])[0]]
            rows, columns = facts.at(distinct)
            objects = columns[holds.pattern.terms.index(term)]
            binds = not holds.pattern.blanks or holds in needs(body)
            if binds and facts.name in self.fluents and types.has(distinct[rows], (objects,)).all():
                return True
        return False

    def is_type(self, feature: Feature) -> bool:
        """Whether it only gives an unchanging property of a free term."""
        if not isinstance(feature, Holds) or feature.pattern.name in self.fluents:
            return False
        return feature.sign and [type(term) for term in feature.pattern.terms] == [Free]

    @cached_property
    def changing(self) -> Mask:
        """The steps in which anything changes."""
        return np.asarray(self.frames[0] != self.frames[NEXT])

    @cached_property
    def _sightings(self) -> tuple[Ids, Ids, Mask]:
        """Each episode with each of its objects, and whether that first turns up in a change."""
        lists = Relation.of([(n, code) for n, own in enumerate(self.listed) for code in own], 2)
        steps = group([self.episodes, self.trace.listed])[0]
        places, rows = lists.index((0,)).join([self.trace.listed[steps]])
        seen = [Relation((2 * steps[places], lists.columns[1][rows]))]
        seen += [Relation((2 * np.arange(self.size), column)) for column in self.arguments]
        for facts, lag in product(self.facts.values(), (0, NEXT)):
            steps = group([self.episodes, facts.versions[self.frames[lag]]])[0]
            places, columns = facts.at(self.frames[lag][steps])
            seen += [Relation((2 * steps[places] - lag, own)) for own in columns[: facts.arity]]
        times, objects = concatenate(seen).columns
        times, objects = times[objects != NOTHING], objects[objects != NOTHING]
        order = np.argsort(times, kind="stable")
        first = order[group([self.episodes[times[order] // 2], objects[order]])[0]]
        return self.episodes[times[first] // 2], objects[first], times[first] % 2 == 1

    @cached_property
    def unlisted(self) -> Ids:
        """The objects of many episodes that change before any state shows them."""
        _, objects, late = self._sightings
        common = np.bincount(objects) >= 0.3 * (self.episodes[-1] + 1)
        return np.unique(objects[late & common[objects] & (not self.trace.unnamed)])

    @cached_property
    def objects(self) -> Relation:
        """Each episode with each of its objects."""
        episodes = np.arange(self.episodes[-1] + 1)
        everywhere = episodes.repeat(len(self.unlisted)), np.tile(self.unlisted, len(episodes))
        return concatenate([Relation(self._sightings[:2]), Relation(everywhere)]).distinct()

    @cached_property
    def lasting(self) -> Mask:
        """The objects that nearly every episode has, which a rule may therefore name."""
        episodes = np.bincount(self.objects.columns[1], minlength=len(self.constants))
        lasting: Mask = episodes >= 0.9 * (self.episodes[-1] + 1)
        if self.trace.unnamed:
            for facts in self.facts.values():
                for seen in facts.seen[: facts.arity]:
                    lasting[seen] = False
        return lasting
