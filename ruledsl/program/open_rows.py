"""Static detection of open rows: the names whose rules leave some values of their parents out.

It reads the graph of names, so it needs no grounding. Lint and inference word their hints from it.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from itertools import islice, permutations
from math import prod

from ruledsl.arrays.digraph import reachable, strong_components
from ruledsl.program.model import Program
from ruledsl.syntax import printer
from ruledsl.syntax.constants import TRUE
from ruledsl.syntax.tree import TOLERANCE, BeliefStatement, Condition, Literal, Way

LARGEST_NETWORK = 1000
"""In names. A larger one was not written by hand, and ML updating is the method for it."""

_COMPARED = 16  # of a name's rules, in the search for an exception


def tests_two_ways(rules: Iterable[BeliefStatement]) -> bool:
    """Whether some variable is tested in different ways, as in the rows of a table."""
    first: dict[object, Literal] = {}
    for test in (c for rule in rules for c in rule.conditions if isinstance(c, Literal)):
        other = first.setdefault((test.atom.name, test.atom.args), test)
        if other is not test and other != test:
            return True
    return False


def combine_line(names: Iterable[str], way: Way = "causes") -> str:
    """The text of a `combine` line. A concluded test goes by what it measures."""
    written = dict.fromkeys(printer.name(getattr(name, "measured", name)) for name in names)
    return f"combine {', '.join(written)}: {way}"


class OpenRows:
    """`uncertain` are the names that have an uncertain fact, or are about to get a prior."""

    def __init__(self, program: Program, uncertain: Collection[str] = ()) -> None:
        self._program, self._uncertain = program, {*uncertain, *program.uncertain}
        self._rules = program.belief_rules.by_name

    @cached_property
    def _parents(self) -> dict[str, set[str]]:
        parents, unchained = self._program.belief_rules.parents, self._program.unchained
        return {name: names - unchained for name, names in parents.items()}

    @cached_property
    def _children(self) -> dict[str, list[str]]:
        children = defaultdict(list)
        for name, parents in self._parents.items():
            for parent in parents:
                children[parent].append(name)
        return children

    def below(self, names: Iterable[str]) -> set[str]:
        """The names, and all that rules lead to from them."""
        return reachable(names, lambda name: self._children.get(name, ()))

    @cached_property
    def _component(self) -> dict[str, int]:
        components = strong_components(self._parents)
        return {name: number for number, names in enumerate(components) for name in names}

    def in_one_cycle(self, name: str, parent: str) -> bool:
        return self._component[name] == self._component.get(parent)

    def is_recursive(self, name: str) -> bool:
        return any(self.in_one_cycle(name, parent) for parent in self._parents[name])

    @cached_property
    def below_priors(self) -> set[str]:
        """The names that have an uncertain fact or only base rates, and all that they lead to."""
        rates = (n for n, rules in self._rules.items() if not any(r.conditions for r in rules.rows))
        return self.below({*self._uncertain, *filter(self._is_by_chance, rates)})

    @cached_property
    def _random(self) -> set[str]:
        return self.below({*self._uncertain, *filter(self._is_by_chance, self._rules)})

    def _is_by_chance(self, name: str) -> bool:
        return any(0 < p < 1 for row in self._rules[name].rows for p in row.probabilities)

    def is_open(self, name: str) -> bool:
        """Whether it has no base rate or `combine` line, and surely a case without a rule."""
        rules = self._rules.get(name)
        if not rules or name in self._program.combine or rules.has_base_rate:
            return False
        return self._coverage(name) < 1 - TOLERANCE or not tests_two_ways(rules.rows)

    def _coverage(self, name: str) -> float:
        """The union bound on the share of the parents' values for which some rule applies."""
        rules, shares = self._program.belief_rules, self._shares
        bodies = map(rules.encoded.of_row.__getitem__, rules.about[name])
        return sum([prod(map(shares.__getitem__, set(body))) for body in bodies])

    @cached_property
    def _shares(self) -> list[float]:
        """For each distinct condition, the share of a random variable's values that pass it."""

        def share(test: Condition) -> float:
            if (
                not isinstance(test, Literal)
                or test.op != "="
                or test.atom.name not in self._random
            ):
                return 1
            signature = self._program.signatures[test.atom.name]
            return 1 / len(signature.values) if signature.closed else 1

        return list(map(share, self._program.belief_rules.encoded.tests))

    def may_be_caused(self, name: str) -> bool:
        """Whether its rules read as causes: some make it true, and none is an exception."""
        rules = self._rules.get(name, ())
        if not any(rule.conclusion.value == TRUE and rule.probability for rule in rules):
            return False
        has_exception = any(
            general.conditions
            and general.probability != specific.probability
            and set(general.conditions) < set(specific.conditions)
            for general, specific in permutations(islice(rules, _COMPARED), 2)
        )
        return self._program.signatures[name].yes_no and not has_exception

    def network(self, names: Iterable[str]) -> set[str]:
        """The names, and the uncertain ones that rules link to them in either direction."""

        def neighbours(name: str) -> list[str]:
            linked = *self._parents.get(name, ()), *self._children.get(name, ())
            return [one for one in linked if one in self._random]

        return reachable(names, neighbours)

    def around(self, names: Iterable[str]) -> list[str]:
        """The open names of their network that may be caused, unless that is very large."""
        if len(network := self.network(names)) > LARGEST_NETWORK:
            return []
        members = filter(network.__contains__, self._rules)
        return [name for name in members if self.is_open(name) and self.may_be_caused(name)]
