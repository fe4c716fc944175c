"""A program's action rules and items, tabled once."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from attrs import evolve

from ruledsl.arrays.sampling import CategoricalSampler
from ruledsl.arrays.types import Floats, Ids
from ruledsl.dynamics.core.overriding import Overriding
from ruledsl.dynamics.core.templates import Matches, Templates
from ruledsl.dynamics.core.vocabulary import Vocabulary
from ruledsl.program.specificity import overrides
from ruledsl.syntax.tree import TOLERANCE, ActionRule, Atom, Condition, Item, Literal, Var, terms_of

ANY_ACTION = -1


class Rules:
    """Items follow the action rules, as rules that change nothing themselves.

    Each rule has a slot for each of its outcomes, and then one for none of them.
    """

    def __init__(self, vocabulary: Vocabulary) -> None:
        program, atoms = vocabulary.program, vocabulary.atoms
        self.all = [*program.action_rules, *map(_trial, program.items)]
        self.variables = [_variables(rule) for rule in self.all]
        self.certain = np.array([rule.certain for rule in self.all], np.bool_)
        shares = [_shares(rule) for rule in self.all]
        self.lottery = CategoricalSampler(shares)
        self.starts = self.lottery.starts
        self.probabilities: Floats = np.array([p for share in shares for p in share])

        self.effects = Templates(
            zip((r.effects for r in self.all), self.variables, strict=True), atoms
        )
        self.slots = np.array(
            [
                start + place
                for start, rule in zip(self.starts[:-1].tolist(), self.all, strict=True)
                for place, outcome in enumerate(rule.outcomes)
                for _ in outcome.effects
            ],
            np.int32,
        )
        """The slot of each of `effects`."""

        trials = [(item.effect, _flag(item)) for item in program.items]
        padding = [()] * len(program.action_rules)
        self.trials = Templates(zip([*padding, *trials], self.variables, strict=True), atoms)
        """For an item, its effect and then the item itself."""

        named = ((Literal(rule.action),) if rule.action else () for rule in self.all)
        self._actions = Templates(zip(named, self.variables, strict=True), vocabulary.actions)
        self.overriding = Overriding(
            overrides(program.action_rules, program.signatures, program.limits),
            self.variables,
            vocabulary,
        )

        literals = [c for rule in self.all for c in rule.conditions if isinstance(c, Literal)]
        self.lags = sorted({0, *(literal.lag for literal in literals)})
        """The lags in use. From here on, a lag is given by its place in this list."""
        self.conditions = [tuple(map(self.ranked, rule.conditions)) for rule in self.all]
        self.reads: list[set[str]] = [set() for _ in self.lags]
        """The names that conditions read at each lag."""
        for literal in literals:
            self.reads[self.lags.index(literal.lag)].add(literal.atom.name)

        plain = [
            not variables
            and all(isinstance(c, Literal) and c.atom.name not in program.defined for c in body)
            for variables, body in zip(self.variables, self.conditions, strict=True)
        ]
        self.plain = np.flatnonzero(plain)
        """The rules that need no matching: they have no logical variable or defined name."""
        self.lifted = [number for number, is_plain in enumerate(plain) if not is_plain]

    def shares(self, number: int) -> list[float]:
        """The probabilities of a rule's slots that can be drawn."""
        own = self.probabilities[self.starts[number] : self.starts[number + 1]]
        return [share for share in own.tolist() if share > 0]

    def ranked(self, condition: Condition) -> Condition:
        if isinstance(condition, Literal) and condition.lag:
            return evolve(condition, lag=self.lags.index(condition.lag))
        return condition

    def actions(self, matches: Matches) -> Ids:
        """Each instance's ground action."""
        named = self._actions.bind(matches)
        actions = np.full(len(matches), ANY_ACTION)
        actions[named.instance] = named.atom
        return actions


def _trial(item: Item) -> ActionRule:
    variables = tuple(dict.fromkeys(t for t in terms_of(item) if isinstance(t, Var)))
    return ActionRule(item.conditions, item.action, (), variables, span=item.span)


def _flag(item: Item) -> Literal:
    return Literal(Atom(item.name))


def _variables(rule: ActionRule) -> tuple[Var, ...]:
    used = (term for term in terms_of(rule) if isinstance(term, Var))
    return tuple(dict.fromkeys([*rule.variables, *used]))


def _shares(rule: ActionRule) -> list[float]:
    return completed([outcome.probability for outcome in rule.outcomes])


def completed(probabilities: Sequence[float]) -> list[float]:
    """The probabilities and then what they leave over, which is 0 within the tolerance."""
    total = sum(probabilities)
    if total >= 1 - TOLERANCE:
        return [*(probability / total for probability in probabilities), 0.0]
    return [*probabilities, 1 - total]
