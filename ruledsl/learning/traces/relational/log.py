"""A trace indexed as relations, one for each predicate, that can be joined with any step."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import cached_property
from itertools import product

import numpy as np
from attrs import evolve, frozen

from ruledsl.arrays.keys import fingerprint, group, set_fingerprints
from ruledsl.arrays.ragged import joined
from ruledsl.arrays.types import Floats, Ids, Mask
from ruledsl.data.trace import Trace
from ruledsl.learning.traces.relational.features import (
    NEXT,
    AtomPattern,
    Body,
    Feature,
    Free,
    Holds,
    Reference,
    Term,
    supports_of,
)
from ruledsl.learning.traces.relational.quantities import Quantity, increments
from ruledsl.match.relation import Relation, concatenate
from ruledsl.syntax.constants import TRUE, Constant
from ruledsl.syntax.tree import Literal, Var

NOTHING = 0
"""The code that a term has where it names no object."""

_LARGEST_NUMBER = 1e300  # a larger integer would overflow a float
_LARGEST_QUANTITY = 2**31


def with_frames(
    trace: Trace, steps: Iterable[tuple[Ids, Ids]], literals: Sequence[Literal]
) -> Trace:
    """The trace with other states. `steps` has the sorted literals before and after each step."""
    numbers: dict[bytes, int] = {}
    frames = [
        numbers.setdefault(members.astype(np.int32).tobytes(), len(numbers))
        for step in steps
        for members in step
    ]
    before, after = np.array(frames, np.int32).reshape(-1, 2).T.copy()
    members = np.frombuffer(b"".join(numbers), np.int32)
    starts = np.cumsum([0, *(len(frame) // members.itemsize for frame in numbers)])
    return evolve(
        trace, literals=tuple(literals), starts=starts, members=members, before=before, after=after
    )


@frozen(eq=False)
class Facts:
    """The true atoms of one predicate. Frames that agree on them share a version number."""

    name: str
    valued: bool
    """Whether the last column is a many-valued variable's value."""
    rows: Relation
    """The version, then the arguments."""
    versions: Ids
    """The version of each frame."""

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
        """Whether each frame has an atom whose first arguments are `columns`."""
        return self.rows.find([self.versions[frames], *columns]) >= 0


@frozen(eq=False)
class Effect:
    """The logged changes of one predicate in one direction. Taking a value has a true `sign`."""

    name: str
    sign: bool
    steps: Ids
    columns: tuple[Ids, ...]


class Log:
    """Constants are replaced by integer codes."""

    def __init__(
        self,
        trace: Trace,
        history: int = 0,
        constants: Iterable[Constant] = (),
        categorical: bool = False,
    ) -> None:
        """`constants` keep the codes that they have in another log."""
        self.trace, self._categorical = trace, categorical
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
        self._types: dict[tuple[str, int], str | None] = {}
        self._has_many: dict[AtomPattern, bool] = {}
        self.listed = [[self.code(name) for name in names] for names in trace.object_lists]
        self.quantities = dict(self._find_quantities())
        self._sums = {
            (name, increment): self._sum_codes(name, increment)
            for name, quantity in self.quantities.items()
            for increment in quantity.increments
        }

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
            entries = by_name.join([np.array([code])])[1]
            atoms = [literals[number] for number in numbers]
            facts[name] = self._versioned(
                atoms, owners[entries], places[members[entries]], len(frames)
            )
        self.logged_order = list(facts)
        """The predicates, in the order in which the log first shows them."""
        return dict(sorted(facts.items()))

    def _versioned(self, literals: list[Literal], owners: Ids, atoms: Ids, frames: int) -> Facts:
        valued = literals[0].value != TRUE
        cells = [[self.code(t) for t in (a.terms if valued else a.atom.args)] for a in literals]
        table = Relation.of(cells, len(cells[0]))
        prints = set_fingerprints(owners, fingerprint(np.arange(len(literals)))[atoms], frames)
        _, first, versions = np.unique(prints, return_index=True, return_inverse=True)
        representative = first[versions[owners]] == owners
        rows = Relation(
            (versions[owners[representative]], *table.take(atoms[representative]).columns)
        )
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

    def _integers(self, facts: Facts) -> list[int]:
        """The variable's values, if they are all integers that stand for themselves."""
        values = [self.constants[code] for code in facts.seen[-1]] if facts.valued else []
        integers = [v for v in values if isinstance(v, int) and abs(v) < _LARGEST_QUANTITY]
        return integers if len(integers) == len(values) and not self._categorical else []

    def _find_quantities(self) -> Iterator[tuple[str, Quantity]]:
        for facts in self.facts.values():
            if not (values := self._integers(facts)):
                continue
            steps, (*arguments, old) = facts.at(self.frames[0])
            following = facts.rows.find([facts.versions[self.frames[NEXT][steps]], *arguments])
            new = np.where(following >= 0, facts.rows.columns[-1][following], old)
            numbers = np.zeros(len(self.constants), np.int64)
            numbers[facts.seen[-1]] = values
            actions = np.argmax(list(self.taking.values()), axis=0)[steps]
            moved = old != new
            amounts = increments(actions[moved], numbers[old[moved]], numbers[new[moved]])
            if amounts:
                yield facts.name, Quantity(min(values), max(values), amounts)

    def _sum_codes(self, name: str, increment: int) -> Ids:
        facts, quantity = self.facts[name], self.quantities[name]
        sums = np.clip(np.add(self._integers(facts), increment), quantity.low, quantity.high)
        codes = np.zeros(facts.seen[-1][-1] + 1, np.int32)
        codes[facts.seen[-1]] = [self.code(number) for number in sums.tolist()]
        return codes

    def plus(self, name: str, values: Ids, increment: int) -> Ids:
        """The codes of a quantity's values after an increment."""
        return self._sums[name, increment][values]

    @cached_property
    def codes(self) -> frozenset[str]:
        """The variables whose values are integers that fill most of their range."""
        integers = {name: self._integers(facts) for name, facts in self.facts.items()}
        return frozenset(n for n, v in integers.items() if v and max(v) - min(v) < 2 * len(v))

    @cached_property
    def labels(self) -> frozenset[str]:
        """Those of them that change, but not by increments. Their order may mean nothing."""
        return (self.codes & self.fluents).difference(self.quantities)

    def numeric_variable(self, term: Term | None) -> str | None:
        """The variable whose value the term is, if its values are numbers."""
        if isinstance(term, Reference) and self.reads_value(term.pattern):
            return term.pattern.name if term.pattern.name in self._numeric else None
        return None

    @cached_property
    def _numeric(self) -> frozenset[str]:
        valued = (facts for facts in self.facts.values() if facts.valued)
        return frozenset(f.name for f in valued if not np.isnan(self.numbers[f.seen[-1]]).any())

    def are_comparable(self, *names: str | None) -> bool:
        """False of a label and a quantity, which are seldom compared and never copied."""
        return self.labels.isdisjoint(names) or self.quantities.keys().isdisjoint(names)

    def from_next_state(self, history: int) -> Log:
        """The log as rewards read it: lag 0 is after each step, and lag 1 before it."""
        log = copy(self)
        log.frames = {0: self.frames[NEXT], 1: self.frames[0], NEXT: self.frames[NEXT]}
        log.history = history
        log.effects, log.fluents, log.varying = self.effects, self.fluents, self.fluents
        return log

    @property
    def names(self) -> set[str]:
        """The names of its predicates and constants."""
        return {
            *self.facts,
            *(constant for constant in self.constants if isinstance(constant, str)),
        }

    def steps_of(self, action: str | None) -> Ids:
        return np.arange(self.size) if action is None else np.flatnonzero(self.taking[action])

    def takes(self, action: str | None, steps: Ids) -> Mask:
        return np.ones(len(steps), np.bool_) if action is None else self.taking[action][steps]

    @cached_property
    def numbers(self) -> Floats:
        """Each constant as a number, and NaN for a text or a category."""
        if self._categorical:
            return np.full(len(self.constants), np.nan)
        usable = (
            np.nan if isinstance(c, str) or abs(c) > _LARGEST_NUMBER else c for c in self.constants
        )
        return np.fromiter(usable, np.float64)

    @cached_property
    def effects(self) -> list[Effect]:
        """Each kind of change that occurs, the commonest first."""
        effects = []
        for facts in self.facts.values():
            before, after = self.frames[0], self.frames[NEXT]
            steps = np.flatnonzero(facts.versions[before] != facts.versions[after])
            for sign in (True,) if facts.valued else (True, False):
                having, lacking = (after, before) if sign else (before, after)
                places, columns = facts.at(having[steps])
                at = steps[places]
                new = ~facts.has(lacking[at], columns)
                if facts.name in self.partly_observed:
                    new &= facts.has(lacking[at], columns[:-1])
                if new.any():
                    effects.append(
                        Effect(facts.name, sign, at[new], tuple(c[new] for c in columns))
                    )
        return sorted(effects, key=lambda effect: -len(effect.steps))

    @cached_property
    def partly_observed(self) -> frozenset[str]:
        """Variables that lose their value. No rule does that, so the value counts as unknown."""

        def loses(facts: Facts) -> bool:
            steps, columns = facts.at(self.frames[0])
            return not facts.has(self.frames[NEXT][steps], columns[:-1]).all()

        return frozenset(name for name, f in self.facts.items() if f.valued and loses(f))

    @cached_property
    def fluents(self) -> frozenset[str]:
        return frozenset(effect.name for effect in self.effects)

    @cached_property
    def varying(self) -> frozenset[str]:
        """The predicates whose past can differ from their present."""
        now, last = self.frames[0], self.frames[min(self.history, 1)]
        return frozenset(
            n for n, f in self.facts.items() if (f.versions[now] != f.versions[last]).any()
        )

    def variable(self, head: Holds) -> AtomPattern:
        """The variable that an effect sets, without the value."""
        pattern = head.pattern
        return AtomPattern(pattern.name, pattern.terms[: self.facts[pattern.name].arity])

    def reads_value(self, pattern: AtomPattern) -> bool:
        """Whether the pattern's one blank is a many-valued variable's value."""
        return len(pattern.blanks) == 1 and self.has_blank_value(pattern)

    def has_blank_value(self, pattern: AtomPattern) -> bool:
        return self.facts[pattern.name].valued and pattern.terms[-1] is None

    def always_holds(self, pattern: AtomPattern) -> bool:
        """Whether it only reads a variable without arguments, which every frame gives a value."""
        facts = self.facts[pattern.name]
        return facts.valued and pattern.terms == (None,) and facts.rows.size > facts.versions.max()

    def has_many(self, pattern: AtomPattern) -> bool:
        """Whether some frame has two atoms that differ only in the pattern's blanks."""
        if pattern not in self._has_many:
            places = (place + 1 for place, term in enumerate(pattern.terms) if term is not None)
            labels = self.facts[pattern.name].rows.index((0, *places)).groups()[1]
            self._has_many[pattern] = bool(np.bincount(labels).max() > 1)
        return self._has_many[pattern]

    @cached_property
    def _kinds(self) -> list[Facts]:
        """The static unary predicates."""
        unary = (facts for facts in self.facts.values() if facts.width == 1 and not facts.valued)
        return [facts for facts in unary if facts.name not in self.fluents]

    def argument_type(self, action: str, place: int) -> str | None:
        """The widest static unary predicate that the argument always has, unless all objects do."""
        steps = self.steps_of(action)
        frames, objects = self.frames[0][steps], self.arguments[place][steps]
        fitting = (facts for facts in self._kinds if facts.has(frames, (objects,)).all())
        widest = max(fitting, key=lambda facts: len(facts.seen[0]), default=None)
        if widest is None or np.isin(self.objects.columns[1], widest.seen[0]).all():
            return None
        return widest.name

    def type_of(self, name: str, place: int) -> str | None:
        """The narrowest static unary predicate that holds of all objects seen in that place."""
        if (name, place) not in self._types:
            self._types[name, place] = self._narrowest_type(name, place)
        return self._types[name, place]

    def _narrowest_type(self, name: str, place: int) -> str | None:
        seen = self.facts[name].seen[place]
        gains = [effect for effect in self.effects if effect.name == name and effect.sign]
        fitting = [
            facts
            for facts in self._kinds
            if np.isin(seen, facts.seen[0], kind="table").all()
            and all(facts.has(self.frames[0][e.steps], (e.columns[place],)).all() for e in gains)
        ]
        return min(fitting, key=lambda facts: facts.rows.size).name if fitting else None

    def is_guard(self, feature: Holds, heads: Iterable[Holds]) -> bool:
        """Whether it gives a term the type of its places in the heads, and so is no condition."""
        kind, terms = feature.pattern.name, feature.pattern.terms
        if not feature.sign or len(terms) != 1 or not isinstance(terms[0], Free):
            return False
        variables = (self.variable(head) for head in heads)
        places = ((v.name, k) for v in variables for k, term in enumerate(v.terms) if term in terms)
        return {self.type_of(name, place) for name, place in places} == {kind}

    def implies_type(self, body: Body, term: Term, kind: str) -> bool:
        """Whether a fluent of the body has only ever had objects of type `kind` at the term."""
        types, frames = self.facts[kind], self.frames[0]
        for holds in (f for f in body if isinstance(f, Holds) and f.sign and term in f.given):
            facts = self.facts[holds.pattern.name]
            distinct = frames[group([facts.versions[frames], types.versions[frames]])[0]]
            rows, columns = facts.at(distinct)
            objects = columns[holds.pattern.terms.index(term)]
            binds = not holds.pattern.blanks or holds in supports_of(body)
            if binds and facts.name in self.fluents and types.has(distinct[rows], (objects,)).all():
                return True
        return False

    def is_type(self, feature: Feature) -> bool:
        """Whether the feature is a type guard: a static unary predicate of a free variable."""
        if not isinstance(feature, Holds) or feature.pattern.name in self.fluents:
            return False
        return feature.sign and [type(term) for term in feature.pattern.terms] == [Free]

    @cached_property
    def changing(self) -> Mask:
        """The steps in which anything changes."""
        return np.asarray(self.frames[0] != self.frames[NEXT])

    @cached_property
    def _appearances(self) -> tuple[Ids, Ids, Mask]:
        """Pairs of an episode and an object, and whether that first appears after a step."""
        lists = Relation.of([(n, code) for n, codes in enumerate(self.listed) for code in codes], 2)
        steps = group([self.episodes, self.trace.listed])[0]
        places, rows = lists.index((0,)).join([self.trace.listed[steps]])
        # Time 2s is before step s, and 2s + 1 after it.
        seen = [Relation((2 * steps[places], lists.columns[1][rows]))]
        seen += [Relation((2 * np.arange(self.size), column)) for column in self.arguments]
        for facts, lag in product(self.facts.values(), (0, NEXT)):
            steps = group([self.episodes, facts.versions[self.frames[lag]]])[0]
            places, columns = facts.at(self.frames[lag][steps])
            seen += [Relation((2 * steps[places] - lag, c)) for c in columns[: facts.arity]]
        times, objects = concatenate(seen).columns
        times, objects = times[objects != NOTHING], objects[objects != NOTHING]
        order = np.argsort(times, kind="stable")
        first = order[group([self.episodes[times[order] // 2], objects[order]])[0]]
        return self.episodes[times[first] // 2], objects[first], times[first] % 2 == 1

    def _recur(self, objects: Ids) -> Mask:
        """By constant: whether it is in several episodes, or in the only one."""
        episodes = np.bincount(objects, minlength=len(self.constants))
        return np.asarray(episodes >= min(2, self.episodes[-1] + 1))

    @cached_property
    def unlisted(self) -> Ids:
        """Recurring objects that a step changes before any state shows them."""
        _, objects, late = self._appearances
        return np.unique(objects[late & self._recur(objects)[objects] & (not self.trace.unnamed)])

    @cached_property
    def only_arguments(self) -> Ids:
        """Recurring objects that only actions take as arguments, like the amounts of an order."""
        stated = (seen for facts in self.facts.values() for seen in facts.seen[: facts.arity])
        others = np.setdiff1d(joined(self.arguments), joined(stated))
        return np.asarray(others[self.nameable[others] & (not self.trace.unnamed)])

    @cached_property
    def objects(self) -> Relation:
        """Pairs of an episode and one of its objects."""
        episodes = np.arange(self.episodes[-1] + 1)
        everywhere = episodes.repeat(len(self.unlisted)), np.tile(self.unlisted, len(episodes))
        return concatenate([Relation(self._appearances[:2]), Relation(everywhere)]).distinct()

    @cached_property
    def nameable(self) -> Mask:
        """The objects that recur from episode to episode, which a rule may therefore name."""
        nameable = self._recur(self.objects.columns[1])
        if self.trace.unnamed:
            for facts in self.facts.values():
                for seen in facts.seen[: facts.arity]:
                    nameable[seen] = False
        return nameable
