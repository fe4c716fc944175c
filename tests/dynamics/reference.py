"""The meaning of action rules, by brute force: every binding, every draw, every renaming.

A world is (objects, states): the present state first, then the earlier ones. A state is a
frozenset of (atom, value), without what is false.
"""

from collections import defaultdict
from itertools import permutations, product
from math import prod

from ruledsl.syntax.tree import Atom, Comparison, Literal, Var, passes, terms_of


def variables(terms):
    return list(dict.fromkeys(term for term in terms if isinstance(term, Var)))


def assignments(names, choices):
    return (dict(zip(names, row, strict=True)) for row in product(*choices))


def mixed(weighted):
    total = defaultdict(float)
    for key, share in weighted:
        if share > 1e-15:
            total[key] += share
    return dict(total)


class Reference:
    def __init__(self, program):
        self.program = program
        self.values = {value for known in program.signatures.values() for value in known.values}

    def read(self, state, atom):
        if self.program.defined.get(atom.name) == "count":
            return state.get(atom, 0)
        return state.get(atom, "false" if self.program.signatures[atom.name].yes_no else "(none)")

    def holds(self, condition, states):
        if isinstance(condition, Comparison):
            return passes(condition.left, condition.op, condition.right)
        value = self.read(states[min(condition.lag, len(states) - 1)], condition.atom)
        return passes(value, condition.op, condition.value)

    def bindings(self, conditions, names, objects, states, action=None):
        """A variable that the action or an `atom = term` gives may be a value, not an object."""
        free = {c.value for c in conditions if isinstance(c, Literal) and c.op == "="}
        free.update(action.args if action else ())
        anything = {*objects, *self.values, *(v for state in states for v in state.values()), 0}
        for binding in assignments(names, [anything if n in free else objects for n in names]):
            if all(self.holds(condition.bind(binding), states) for condition in conditions):
                yield binding

    def derived(self, state, objects):
        state = dict(state)
        for lines in self.program.strata:
            for _ in range(len(objects) ** 2 + 1):
                before, fits = dict(state), defaultdict(list)
                for line in lines:
                    names = variables([*line.head.args, *line.variables])
                    for binding in self.bindings(line.conditions, names, objects, [before]):
                        fits[line.head.bind(binding)].append(binding)
                for head, found in fits.items():
                    if lines[0].kind != "the":
                        state[head] = len(found) if lines[0].kind == "count" else "true"
                    elif len(found) == 1:
                        state[head] = found[0][lines[0].variables[0]]
                if state == before:
                    break
        return state

    def first(self):
        worlds = []
        for options in product(*map(self.options, self.program.facts)):
            literals = [literal for _, own, _ in options for literal in own]
            state = frozenset((one.atom, one.value) for one in literals if one.value != "false")
            objects = frozenset([*self.program.objects, *(v.name for *_, n in options for v in n)])
            worlds.append(((objects, (state,)), prod(share for share, _, _ in options)))
        return mixed(worlds)

    def options(self, fact):
        listed = [(p.probability, p.literals, p.variables) for p in fact.alternatives]
        atom, rest = fact.literals[0].atom, []
        known = self.program.signatures[atom.name]
        left = [v for v in known.values if v not in [literal.value for literal in fact.literals]]
        single = all(len(own) == 1 and own[0].atom == atom and not new for _, own, new in listed)
        if single and known.closed and len(left) == 1:
            rest = [Literal(atom, "=", left[0])]
        return [*listed, (1 - sum(share for share, _, _ in listed), rest, ())]

    def instances(self, rule, action, objects, states):
        names = variables(terms_of(rule))
        for binding in self.bindings(rule.conditions, names, objects, states, rule.action):
            if rule.action is None or rule.action.bind(binding) == action:
                yield binding

    def covers(self, specific, general, atom):
        (s, s_binding), (g, g_binding) = specific, general
        speaking = [e.atom for e in s.effects if e.atom.bind(s_binding) == atom]
        for spoken in (e.atom for e in g.effects if e.atom.bind(g_binding) == atom):
            terms = [t for c in g.conditions for t in c.terms]
            names = variables([*terms, *spoken.args, *(g.action.args if g.action else ())])
            own = set(terms_of(s))
            images = [[t for t in own if s_binding.get(t, t) == g_binding[n]] for n in names]
            for mapping in assignments(names, images):
                if (
                    (g.action is None or g.action.bind(mapping) == s.action)
                    and spoken.bind(mapping) in speaking
                    and all(follows(c.bind(mapping), s.conditions) for c in g.conditions)
                ):
                    return True
        return False

    def changes(self, outcome, binding, state):
        effects = {(effect.atom.bind(binding), effect.bind(binding).value) for effect in outcome}
        effects -= {(atom, "false") for atom, value in effects if value == "true"}
        return [(atom, value) for atom, value in effects if self.read(state, atom) != value]

    def step(self, world, action):
        objects, history = world
        states = [self.derived(state, objects) for state in history]
        state, deictic = states[0], self.program.defined
        args = (self.read(state, Atom(t)) if t in deictic else t for t in action.args)
        action = Atom(action.name, tuple(args))
        applying = [
            (rule, binding)
            for rule in self.program.action_rules
            for binding in self.instances(rule, action, objects, states)
        ]

        def claims(rule, binding):
            if rule.certain:
                return {effect.atom.bind(binding) for effect in rule.effects}
            return {a for o in rule.outcomes for a, _ in self.changes(o.effects, binding, state)}

        remaining = [
            g
            for g in applying
            if not any(
                s[0] is not g[0] and self.covers(s, g, atom) and not self.covers(g, s, atom)
                for s in applying
                for atom in claims(*s) & claims(*g)
            )
        ]
        held = {atom for one in remaining if one[0].certain for atom in claims(*one)}
        drawn = {(): 1.0}
        for rule, binding in remaining:
            options = [((), 1 - sum(outcome.probability for outcome in rule.outcomes))]
            for outcome in rule.outcomes:
                changes = self.changes(outcome.effects, binding, state)
                counted = tuple(c for c in changes if rule.certain or c[0] not in held)
                options.append((counted, outcome.probability))
            pairs = product(drawn.items(), options)
            drawn = mixed((tuple(sorted(a + b, key=repr)), p * q) for (a, p), (b, q) in pairs)

        tried = [
            (Atom(item.name), effect)
            for item in self.program.items
            for binding in self.instances(item, action, objects, states)
            if not self.holds(effect := item.effect.bind(binding), states)
        ]
        for changes, share in drawn.items():
            rivals = defaultdict(list)
            for atom, value in changes:
                rivals[atom].append(value)
            for winners in assignments(rivals, rivals.values()):
                after = dict(history[0]) | winners
                after |= {item: str(self.holds(effect, [after])).lower() for item, effect in tried}
                after = frozenset(pair for pair in after.items() if pair[1] != "false")
                yield (objects, (after, *history[:2])), share / prod(map(len, rivals.values()))

    def do(self, worlds, action):
        return mixed((w, p * q) for world, p in worlds.items() for w, q in self.step(world, action))

    def where(self, worlds, query):
        def fits(objects, history):
            states = [self.derived(history[0], objects)]
            found = self.bindings(query.conditions, query.variables, objects, states)
            return next(found, None) is not None

        return {world: share for world, share in worlds.items() if fits(*world)}

    def texts(self, state):
        return [self.program.show(Literal(atom, "=", value)) for atom, value in state]

    def marginals(self, worlds):
        return mixed((t, p) for (_, history), p in worlds.items() for t in self.texts(history[0]))

    def states(self, worlds):
        """The probabilities of the states that no renaming makes equal, highest first."""

        def form(objects, history):
            unnamed = sorted(objects & self.program.unnamed)
            names = (dict(zip(order, "!@#$", strict=False)) for order in permutations(unnamed))
            return len(unnamed), min(
                tuple(
                    sorted(
                        repr([a.name, *(n.get(t, t) for t in (*a.args, v))]) for a, v in history[0]
                    )
                )
                for n in names
            )

        return sorted(mixed((form(*w), p) for w, p in worlds.items()).values(), reverse=True)


def follows(condition, conditions):
    if condition in conditions:
        return True
    if isinstance(condition, Comparison):
        if not variables(condition.terms):
            return passes(condition.left, condition.op, condition.right)
        swapped = Comparison(condition.right, condition.op, condition.left)
        return condition.op == "!=" and swapped in conditions
    return any(
        isinstance(given, Literal)
        and (given.atom, given.lag) == (condition.atom, condition.lag)
        and not variables([given.value, condition.value])
        and all(
            passes(value, condition.op, condition.value)
            for value in (given.value, condition.value, "other", *(n / 2 for n in range(-2, 10)))
            if passes(value, given.op, given.value)
        )
        for given in conditions
    )
