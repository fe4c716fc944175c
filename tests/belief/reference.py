"""ML updating by brute force, straight from its definition. Slow, and meant to be plainly right."""

from itertools import product
from math import prod

from ruledsl.syntax.tree import Comparison, Literal, Var, passes, substitute

EPS = 1e-9
OTHER = "some other value"
NUMBERS = [n / 2 for n in range(-2, 20)]


class Instance:
    def __init__(self, rule, binding):
        self.rule, self.binding = rule, binding
        self.conditions = {condition.bind(binding) for condition in rule.conditions}
        self.literals = [c for c in self.conditions if isinstance(c, Literal)]
        self.conclusion = rule.conclusion.bind(binding)
        self.atom = self.conclusion.atom


class Reference:
    """For programs without definitions, whose logical variables all stand for objects."""

    def __init__(self, program, independent=False):
        self.program, self.independent = program, independent
        self.facts = {one.atom: fact for fact in program.facts for one in fact.literals}
        self.intervals = {}
        self.instances = [
            instance
            for rule in program.belief_rules
            for objects in product(program.objects, repeat=len(rule.variables))
            for instance in [Instance(rule, dict(zip(rule.variables, objects, strict=True)))]
            if all(
                passes(c.left, c.op, c.right)
                for c in instance.conditions
                if isinstance(c, Comparison)
            )
        ]
        self.live = self.find_live()
        self.settle_all()

    def values(self, atom):
        signature = self.program.signatures[atom.name]
        return signature.values if signature.closed else (*signature.values, OTHER)

    def allowed(self, literal):
        signature = self.program.signatures[literal.atom.name]
        values = (
            self.values(literal.atom) if signature.closed else (*signature.values, OTHER, *NUMBERS)
        )
        return frozenset(v for v in values if passes(v, literal.op, literal.value))

    def alternatives(self, fact):
        alternatives = [(p.probability, p.literals) for p in fact.alternatives]
        if len(fact.literals) == len(alternatives) and len({x.atom for x in fact.literals}) == 1:
            others = [Literal(x.atom, "!=" if x.op == "=" else "=", x.value) for x in fact.literals]
            if frozenset.intersection(*map(self.allowed, others)):
                alternatives.append((1 - sum(p for p, _ in alternatives), others))
        return alternatives

    def fact_lower(self, fact, conditions):
        def implies(literals, condition):
            own = [self.allowed(one) for one in literals if one.atom == condition.atom]
            if not own:  # only what holds of every value follows, and only the fact can say so
                return False
            return frozenset.intersection(*own) <= self.allowed(condition)

        return sum(
            p for p, own in self.alternatives(fact) if all(implies(own, c) for c in conditions)
        )

    def lower(self, c):
        if c.atom in self.facts:
            return self.fact_lower(self.facts[c.atom], [c])
        if c.atom not in self.intervals:
            return 0
        own = self.intervals[c.atom]
        if c.op == "!=":
            return 1 - own[c.value][1]
        return min(1, sum(own[v][0] for v in own if passes(v, c.op, c.value)))

    def ends(self, instance, of_fact, of_condition):
        facts = {self.facts[c.atom] for c in instance.literals if c.atom in self.facts}
        joint = [
            of_fact(fact, [c for c in instance.literals if self.facts.get(c.atom) == fact])
            for fact in facts
        ]
        free = {self.key(c): c for c in instance.literals if c.atom not in self.facts}
        return [*joint, *map(of_condition, free.values())]

    def support(self, instance):
        lowers = self.ends(instance, self.fact_lower, self.lower)
        total = prod(lowers) if self.independent else 1 - sum(1 - lower for lower in lowers)
        return total if total > 1e-12 else 0

    def fact_upper(self, fact, conditions):
        def refutes(literals, c):
            own = [self.allowed(one) for one in literals if one.atom == c.atom]
            return bool(own) and not self.allowed(c).intersection(*own)

        choices = self.alternatives(fact)
        return 1 - sum(p for p, own in choices if any(refutes(own, c) for c in conditions))

    def upper(self, c):
        own = self.intervals.get(c.atom, {})
        if own and c.op == "=":
            return own[c.value][1]
        return max(0, 1 - sum(own[v][0] for v in own if not passes(v, c.op, c.value)))

    def ceiling(self, instance):
        uppers = self.ends(instance, self.fact_upper, self.upper)
        total = prod(uppers) if self.independent else min(uppers, default=1)
        return total if total > 1e-12 else 0

    def key(self, c):
        """Conditions that say the same with = and != are one."""
        if isinstance(c, Literal) and c.op in ("=", "!=") and len(self.values(c.atom)) == 2:
            return c.atom, self.allowed(c)
        return c

    def find_live(self):
        live = []
        while True:
            concluded = {instance.atom for instance in live}
            found = [
                instance
                for instance in self.instances
                if all(
                    self.lower(c) > EPS if c.atom in self.facts else c.atom in concluded
                    for c in instance.literals
                )
            ]
            if len(found) == len(live):
                return live
            live = found

    def follows(self, wanted, rule):
        if isinstance(wanted, Comparison):
            if wanted.left == wanted.right:
                return wanted.op == "="
            if not any(isinstance(term, Var) for term in wanted.terms):
                return passes(wanted.left, wanted.op, wanted.right)
            same = wanted, Comparison(wanted.right, wanted.op, wanted.left)
            return any(given in same for given in rule.conditions)
        return any(
            given.atom == wanted.atom and self.allowed(given) <= self.allowed(wanted)
            for given in rule.conditions
            if isinstance(given, Literal)
        )

    def covers(self, s, g):
        literals = (*s.rule.conditions, s.rule.conclusion)
        terms = {term for literal in literals for term in literal.terms}
        choices = (
            [term for term in terms if substitute(term, s.binding) == g.binding[variable]]
            for variable in g.rule.variables
        )
        for chosen in product(*choices):
            replacement = dict(zip(g.rule.variables, chosen, strict=True))
            if g.rule.conclusion.atom.bind(replacement) == s.rule.conclusion.atom and all(
                self.follows(c.bind(replacement), s.rule) for c in g.rule.conditions
            ):
                return True
        return False

    def overrides(self, s, g):
        return s.rule is not g.rule and self.covers(s, g) and not self.covers(g, s)

    def q(self, instance, op, value):
        wanted = {v for v in self.values(instance.atom) if passes(v, op, value)}
        concluded = self.allowed(instance.conclusion) & set(self.values(instance.atom))
        if concluded <= wanted:
            return instance.rule.probability
        return (
            1 - instance.rule.probability
            if set(self.values(instance.atom)) - concluded <= wanted
            else 0
        )

    def term(self, r, op, value, supports, overriders):
        groups = {}
        for s in overriders[r]:
            d = max(0, self.q(r, op, value) - self.q(s, op, value))
            key = frozenset(map(self.key, s.conditions))
            groups[key] = min(groups.get(key, (1, 1)), (d, self.ceiling(s)))
        greatest = max((d for d, _ in groups.values()), default=0)
        total = sum(d * min(ceiling, supports[r]) for d, ceiling in groups.values())
        return self.q(r, op, value) * supports[r] - min(supports[r] * greatest, total)

    def span(self, atom, terms):
        values = self.values(atom)
        t, f = (
            {
                v: max([0, *(x for (_, o, w), x in terms.items() if (o, w) == (op, v))])
                for v in values
            }
            for op in ("=", "!=")
        )
        if OTHER not in values:
            most = {v: max(t[v], 1 - f[v]) for v in values}
            t = {v: max(t[v], 1 - sum(most[w] for w in values if w != v)) for v in values}
        least = {v: min(t[v], 1 - f[v]) for v in values}
        f = {v: max(f[v], min(1, sum(least[w] for w in values if w != v))) for v in values}
        return {
            v: (min(t[v], 1 - f[v]), max(t[v], 1 - f[v]), t[v] + f[v] > 1 + EPS) for v in values
        }

    def reading(self, instance):
        """The one value that the instance speaks of, and its probability."""
        values = self.values(instance.atom)
        value = values[0] if len(values) == 2 else instance.conclusion.value
        return value, self.q(instance, "=", value)

    def side(self, instance):
        value, p = self.reading(instance)
        rates = [
            self.reading(other)[1]
            for other in self.instances
            if other.atom == instance.atom
            and not other.conditions
            and self.reading(other)[0] == value
        ]
        if not rates and instance.rule.probability <= 0.5:
            return 0
        base = sum(rates) / len(rates) if rates else 0.5
        return (p > base + EPS) - (p < base - EPS)

    def interval(self, atom, counting):
        values = self.values(atom)
        supports = {r: self.support(r) for r in counting if self.support(r)}
        possible = [s for s in counting if self.ceiling(s)]
        overriders = {r: [s for s in possible if self.overrides(s, r)] for r in supports}
        terms = {
            (r, op, v): self.term(r, op, v, supports, overriders)
            for r, op, v in product(supports, ("=", "!="), values)
        }
        span = self.span(atom, terms)
        if any(crossed for _, _, crossed in span.values()):
            kept = {r for r in supports if self.side(r) == 0}
            for v, (side, ops) in product(values, [(1, ("=", "!=")), (-1, ("!=", "="))]):
                best = [r for r in supports if self.reading(r)[0] == v and self.side(r) == side]
                for op in ops:
                    top = max((terms[r, op, v] for r in best), default=0)
                    best = [r for r in best if terms[r, op, v] >= top - EPS]
                kept.update(best)
            span = self.span(atom, {key: x for key, x in terms.items() if key[0] in kept})
        certain = self.span(atom, {key: x for key, x in terms.items() if self.q(*key) > 1 - EPS})
        ends = {
            v: [min(max(end, certain[v][0]), certain[v][1]) for end in span[v][:2]] for v in values
        }
        shortfall = 0 if OTHER in values else max(0, 1 - sum(upper for _, upper in ends.values()))
        return {
            v: (ends[v][0], min(ends[v][1] + shortfall, certain[v][1]), span[v][2]) for v in values
        }

    def weight(self, instance, support):
        p = self.reading(instance)[1]
        if not instance.conditions:
            return instance.rule.probability - 2
        return support * {1: p, -1: 1 - p, 0: 0.5}[self.side(instance)]

    def ancestors(self, atom):
        """The variables, sources too, from which live instances lead to this one."""
        found, pending = set(), [atom]
        while pending:
            head = pending.pop()
            parents = {c.atom for i in self.live if i.atom == head for c in i.literals} - found
            found |= parents
            pending += parents - self.facts.keys()
        return found

    def settle_all(self):
        above = {i.atom: self.ancestors(i.atom) - self.facts.keys() for i in self.live}
        pending = above.keys() - self.facts.keys()
        while pending:
            first = min(pending, key=lambda atom: len(above[atom] | {atom}))
            group = {first} | {atom for atom in above[first] if first in above[atom]}
            pending -= group
            self.settle(group)

    def settle(self, group):
        while True:
            counting = [
                i
                for i in self.live
                if i.atom in group and all(c.atom not in group for c in i.literals)
            ]
            weights = {i: self.weight(i, L) for i in counting if (L := self.support(i))}
            if not weights:
                return
            top = max(weights.values())
            due = {i.atom for i, weight in weights.items() if weight >= top - EPS}
            for atom in due:
                self.intervals[atom] = self.interval(atom, [i for i in counting if i.atom == atom])
            group = group - due

    def ignores(self, atom):
        def reach(start):
            found, pending = set(), [start]
            while pending:
                tail = pending.pop()
                heads = {
                    i.atom for i in self.live if any(c.atom == tail for c in i.literals)
                } - found
                found |= heads
                pending += heads
            return found

        return {s for s in self.facts if atom in self.ancestors(s) and atom not in reach(s)}
