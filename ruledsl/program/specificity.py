"""Rule specificity, by theta-subsumption: which rule overrides which.

It is worked out once for each pair of rules about the same name that a set-trie cannot rule out.
The engines then join instances on the result.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice, product, starmap

from attrs import evolve, frozen

from ruledsl.arrays.set_trie import EVERYTHING, FEW, Range, subset_pairs
from ruledsl.diagnostics import LimitError
from ruledsl.limits import Limits
from ruledsl.program.belief_rules import BeliefRules
from ruledsl.program.logic import implies, is_ground, match_atom, match_terms, plainly_true
from ruledsl.program.model import Signature
from ruledsl.program.nested_rules import nested_rules
from ruledsl.program.threshold_chains import ThresholdChain
from ruledsl.syntax.constants import Constant
from ruledsl.syntax.tree import (
    BLANK,
    ORDERINGS,
    Abbreviation,
    Atom,
    BeliefRule,
    Condition,
    Literal,
    Reading,
    Rule,
    Substitution,
    Term,
    Var,
    as_written,
    passes,
    reads,
    substitute,
    terms_of,
)

Equalities = tuple[tuple[Term, Term], ...]
"""Pairs of a term of the specific rule and a term of the general one."""


@frozen
class Override:
    """One way in which instances of the rule at index `specific` override those of `general`.

    Instance s overrides instance g, on the variable that `atom` names under s, if for each
    `v: term` of `substitution` g binds v to what `term` is under s. It does not where all the
    pairs of one entry of `unless` are equal, for there g covers s too. For rules without logical
    variables both are empty.
    """

    specific: int
    general: int
    atom: Atom
    substitution: Substitution
    unless: tuple[Equalities, ...] = ()


def overrides(
    rules: Sequence[Rule],
    signatures: Mapping[str, Signature],
    limits: Limits | None = None,
    chains: Sequence[ThresholdChain] = (),
) -> list[Override]:
    """Every override among rules of one kind, but for those within one of the `chains`."""
    # In a state a variable may have no value, so there `T != left` never gives `T = right`.
    beliefs = bool(rules) and isinstance(rules[0], BeliefRule)
    domains = {n: s.values for n, s in signatures.items() if beliefs and s.closed and not s.yes_no}
    numbers = nested_rules(rules, domains) if isinstance(rules, BeliefRules) else range(len(rules))
    written = {number: _as_written(rules[number]) for number in numbers}
    chained = {n: label for label, chain in enumerate(chains) for rank in chain for n in rank}
    about: dict[str, list[tuple[int, Atom]]] = defaultdict(list)
    for index, rule in written.items():
        for atom in subjects(rule):
            about[atom.name].append((index, atom))
    limits = limits or Limits()
    subsumption = _Subsumption(domains, limits)
    result: list[Override] = []
    for rivals in about.values():
        if len(rivals) == 1:
            continue
        kinds = _equivalent_rules(written, rivals)
        examples = [(written[same[0]], atom) for same, atom in kinds]
        family = {k: chained[same[0]] for k, (same, _) in enumerate(kinds) if same[0] in chained}
        pair_count = 0
        for general, specific in subsumption.candidates(examples, family):
            (winners, atom), (losers, _) = kinds[specific], kinds[general]
            if general == specific and len(winners) == 1:
                continue
            for way in subsumption.ways(*examples[specific], *examples[general]):
                if (pair_count := pair_count + len(winners) * len(losers)) > limits.pairs:
                    raise subsumption.refusal(
                        *examples[specific], "leave out the more general rules"
                    )
                result += (Override(s, g, atom, *way) for s in winners for g in losers if s != g)
    return result


def covers(specific: Rule, general: Rule) -> bool:
    """Whether the first rule covers the second on some variable, by their text alone."""
    subsumption, specific, general = (
        _Subsumption({}, Limits()),
        *map(_as_written, (specific, general)),
    )
    return any(subsumption.covers(specific, s, general, g) for s, g in _shared(specific, general))


def is_more_specific(specific: Rule, general: Rule) -> bool:
    """Whether some instances of the first rule override the second's, by their text alone."""
    subsumption, specific, general = (
        _Subsumption({}, Limits()),
        *map(_as_written, (specific, general)),
    )
    pairs = _shared(specific, general)
    return any(
        subsumption.covers(specific, s, general, g) and subsumption.ways(specific, s, general, g)
        for s, g in pairs
    )


def _as_written(rule: Rule) -> Rule:
    if Abbreviation not in map(type, rule.conditions):
        return rule
    return evolve(rule, conditions=tuple(map(as_written, rule.conditions)))


def _shared(one: Rule, other: Rule) -> Iterator[tuple[Atom, Atom]]:
    """The pairs of atoms by which two rules speak of the same name."""
    return ((a, b) for a, b in product(subjects(one), subjects(other)) if a.name == b.name)


def _equivalent_rules(
    rules: Mapping[int, Rule], rivals: list[tuple[int, Atom]]
) -> list[tuple[list[int], Atom]]:
    """Groups the rules that differ only in values and probabilities, to be compared as one."""
    if len(rivals) <= FEW:
        return [([number], atom) for number, atom in rivals]
    kinds: dict[Hashable, tuple[list[int], Atom]] = {}
    for number, atom in rivals:
        rule = rules[number]
        key: Hashable = rule.conditions, _acts_on(rule), atom
        if rule.variables:  # any of its terms may replace a logical variable
            key = key, *subjects(rule), frozenset(terms_of(rule))
        kinds.setdefault(key, ([], atom))[0].append(number)
    return list(kinds.values())


def subjects(rule: Rule) -> Iterable[Atom]:
    """The atoms that a rule concludes or changes."""
    if isinstance(rule, BeliefRule):
        return (rule.conclusion.atom,)
    return dict.fromkeys(effect.atom for effect in rule.effects)


@frozen(eq=False, repr=False)
class _Subsumption:
    """Tests pairs of rules. `domains` has all the values of the variables that list them."""

    domains: Mapping[str, tuple[Constant, ...]]
    limits: Limits

    def candidates(
        self, rivals: Sequence[tuple[Rule, Atom]], family: Mapping[int, int]
    ) -> Iterable[tuple[int, int]]:
        """The positions of each general and specific rule that the set-trie cannot rule out."""
        if len(rivals) == 1:
            return [(0, 0)]
        needs, offers = zip(*starmap(self.features, rivals), strict=True)
        ranges = self.ranges([rule for rule, _ in rivals]) if len(rivals) > FEW else ()
        pairs, most = partial(subset_pairs, needs, offers, ranges, family), self.limits.pairs
        if len(rivals) ** 2 > most:
            first = list(islice(rest := pairs(), few := min(most, 4 * len(rivals))))
            if len(first) < few:
                return first
            if any(islice(rest, most - few, None)):
                raise self.refusal(*rivals[-1], "give each threshold both its ends")
        return pairs()

    def refusal(self, rule: Rule, atom: Atom, advice: str) -> LimitError:
        what = f"too many pairs of rules about {atom.name} may override each other"
        return self.limits.refusal("pairs", what, rule.span, advice)

    def ranges(self, rules: Sequence[Rule]) -> list[Range]:
        """Each rule's interval on the name that is most often compared with a number, if any."""
        tests = [
            (place, c.atom.name, c.op, c.value)
            for place, rule in enumerate(rules)
            for c in rule.conditions
            if isinstance(c, Literal) and isinstance(c.value, int | float)
        ]
        ordered = (name for _, name, op, _ in tests if op in ORDERINGS and name not in self.domains)
        if not (commonest := Counter(ordered).most_common(1)):
            return []
        ranges = [EVERYTHING] * len(rules)
        for place, name, op, bound in tests:
            if name == commonest[0][0]:
                low, high = ranges[place]
                ranges[place] = (
                    max(low, bound) if op in (">", ">=", "=") else low,
                    min(high, bound) if op in ("<", "<=", "=") else high,
                )
        return ranges

    def features(self, rule: Rule, subject: Atom) -> tuple[set[Hashable], set[Hashable]]:
        """The features that any rule covering this one must have, and those that it has."""
        needs: set[Hashable] = set()
        offers: set[Hashable] = set()
        if subject.args:
            needs.update(_constants(None, subject))
        if not isinstance(rule, BeliefRule) and rule.action:
            needs.add((rule.action.name,))
            needs.update(_constants((), rule.action))
        for condition in rule.conditions:
            if isinstance(condition, Literal):
                name, value = condition.atom.name, condition.value
                if condition.atom.args:
                    needs.update(_constants(name, condition.atom))
                if condition.op == "=" and not isinstance(value, Var):
                    needs.add((name, value))
                    if (
                        condition.atom.args
                        and name not in self.domains
                        and is_ground(condition.atom)
                    ):
                        needs.add((condition.atom, value))
                    offers.add(name)
                else:
                    needs.add(name)
                    if name in self.domains and not isinstance(value, Var):
                        left = [v for v in self.domains[name] if passes(v, condition.op, value)]
                        offers.update((name, v) for v in left if len(left) == 1)
        return needs, offers | needs

    def ways(
        self, s: Rule, s_atom: Atom, g: Rule, g_atom: Atom
    ) -> list[tuple[Substitution, tuple[Equalities, ...]]]:
        """The `substitution` and `unless` of each way in which s overrides g."""
        if not s.variables and not g.variables:
            ground = self.follow(s, g.conditions) and not (
                _acts_on(s) == _acts_on(g) and self.follow(g, s.conditions)
            )
            return [({}, ())] if ground else []
        forward = self.covers(s, s_atom, g, g_atom)
        if not forward:
            return []
        backward = [
            (*substitution.items(), *zip(s_atom.args, other_g.args, strict=True))
            for other_s, other_g in product(subjects(s), subjects(g))
            if other_s.name == other_g.name == s_atom.name
            for substitution in self.covers(g, other_g, s, other_s)
        ]
        ways = []
        for substitution in forward:
            unless = tuple(dict.fromkeys(_undecided(pairs, substitution) for pairs in backward))
            if all(unless):
                ways.append((substitution, unless))
        return ways

    def covers(self, s: Rule, s_atom: Atom, g: Rule, g_atom: Atom) -> list[Substitution]:
        """Each replacement of g's logical variables by s's terms under which s covers g."""
        start = match_terms(g_atom.args, s_atom.args)
        if start is not None and (action := _acts_on(g)):
            s_action = _acts_on(s)
            start = match_atom(action, s_action, start) if s_action else None
        matches = [] if start is None else [start]
        for wanted in g.conditions:
            for read in reads([wanted]):
                matches = self.distinct(s, (m for p in matches for m in _matches(p, read, s)))
        if not matches:
            return []
        used = dict.fromkeys(t for c in g.conditions for t in c.terms if isinstance(t, Var))
        for variable in used:
            if variable not in matches[0] and variable != BLANK:
                terms = dict.fromkeys(term for term in terms_of(s) if term != BLANK)
                matches = self.distinct(s, ({**p, variable: t} for p in matches for t in terms))
        return [p for p in matches if self.follow(s, [c.bind(p) for c in g.conditions])]

    def follow(self, rule: Rule, conditions: Iterable[Condition]) -> bool:
        """Whether each of the conditions follows from one of the rule's."""
        for wanted in conditions:
            values = self.domains.get(wanted.atom.name, ()) if isinstance(wanted, Literal) else ()
            for given in rule.conditions:
                if implies(given, wanted, values):
                    break
            else:
                if not plainly_true(wanted):
                    return False
        return True

    def distinct(self, rule: Rule, substitutions: Iterable[Substitution]) -> list[Substitution]:
        by_terms = {}
        for substitution in substitutions:
            by_terms[tuple(substitution.values())] = substitution
            if len(by_terms) > self.limits.symmetry:
                what = "this rule can be matched with a more general one in too many ways"
                raise self.limits.refusal(
                    "symmetry", what, rule.span, "name part of it with define"
                )
        return list(by_terms.values())


def _acts_on(rule: Rule) -> Atom | None:
    return None if isinstance(rule, BeliefRule) else rule.action


def _constants(role: Hashable, atom: Atom) -> Iterator[Hashable]:
    return ((role, place, t) for place, t in enumerate(atom.args) if not isinstance(t, Var))


def _matches(start: Substitution, wanted: Literal | Reading, rule: Rule) -> Iterator[Substitution]:
    """The extensions of `start` that turn `wanted`'s atom into one that the rule reads."""
    for given in reads(rule.conditions):
        if (given.atom.name, given.lag) != (wanted.atom.name, wanted.lag):
            continue
        pattern, terms = wanted.atom.args, given.atom.args
        if isinstance(wanted, Literal) and wanted.op == "=":
            if isinstance(given, Literal) and given.op == "=":
                pattern, terms = wanted.terms, given.terms
            elif isinstance(wanted.value, Var):
                continue
        if BLANK in pattern:
            terms = tuple(
                term for term, place in zip(terms, pattern, strict=True) if place != BLANK
            )
            pattern = tuple(place for place in pattern if place != BLANK)
        if BLANK not in terms and (extended := match_terms(pattern, terms, start)) is not None:
            yield extended


def _undecided(pairs: Equalities, substitution: Substitution) -> Equalities:
    """The pairs that the substitution does not already make equal."""
    return tuple(
        (term, other)
        for term, other in dict.fromkeys(pairs)
        if (isinstance(other, Var) and other not in substitution)
        or substitute(other, substitution) != term
    )
