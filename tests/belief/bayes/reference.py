"""The network's meaning by brute force: every filling of the open rows, and every world.

It is for programs of yes/no variables without arguments, whose only cycles are among causes.
"""

from itertools import product
from math import prod

from ruledsl.syntax.constants import TRUE


def holds(literal, world):
    return world[literal.atom.name] == (literal.value == TRUE)


def chance(rule):
    return rule.probability if rule.conclusion.value == TRUE else 1 - rule.probability


def parents(rules):
    return sorted({c.atom.name for rule in rules for c in rule.conditions})


def overrides(specific, general):
    return set(specific.conditions) > set(general.conditions)


def likeliest(rules, applying):
    """The ends of the row: ML updating with every support at 1."""
    rates = [chance(rule) for rule in rules if not rule.conditions]
    base = sum(rates) / len(rates) if rates else 0.5
    sides = {1: [], 0: [], -1: []}
    for rule in applying:
        alike = {frozenset(rule.conditions): [chance(rule)]}  # same conditions count once
        for other in (other for other in applying if overrides(other, rule)):
            alike.setdefault(frozenset(other.conditions), []).append(chance(other))
        terms = min(map(max, alike.values())), 1 - max(map(min, alike.values()))
        side = (chance(rule) > base + 1e-9) - (chance(rule) < base - 1e-9)
        sides[side if rates or rule.probability > 0.5 else 0].append(terms)

    def span(terms):
        return max([0, *(t for t, _ in terms)]), 1 - max([0, *(f for _, f in terms)])

    least, most = span([*sides[1], *sides[0], *sides[-1]])
    if least > most + 1e-9:
        strongest = sorted(sides[1])[-1:] + sorted(sides[-1], key=lambda tf: tf[::-1])[-1:]
        least, most = span(strongest + sides[0])
    return sorted({round(least, 12), round(most, 12)})


def evidence(rules, applying):
    rates = [chance(rule) for rule in rules if not rule.conditions]
    base = sum(rates) / len(rates)
    clues = [r for r in applying if r.conditions and not any(overrides(s, r) for s in applying)]
    true = base * prod(chance(clue) / base for clue in clues)
    return [true / (true + (1 - base) * prod((1 - chance(clue)) / (1 - base) for clue in clues))]


def caused(rules, world, names):
    """The chance that the least fixed point of these names' causes is what the world has."""
    usable = [
        r for r in rules if all(c.atom.name in names or holds(c, world) for c in r.conditions)
    ]
    total = 0
    for successes in product([True, False], repeat=len(usable)):
        fired = [rule for rule, success in zip(usable, successes, strict=True) if success]
        barred = {rule.conclusion.atom.name for rule in fired if rule.conclusion.value != TRUE}
        true = set()
        for _ in names:
            ready = (
                r
                for r in fired
                if all(c.atom.name in true or c.atom.name not in names for c in r.conditions)
            )
            true = {rule.conclusion.atom.name for rule in ready} - barred
        if all(world[name] == (name in true) for name in names):
            pairs = zip(usable, successes, strict=True)
            total += prod(r.probability if success else 1 - r.probability for r, success in pairs)
    return total


def posteriors(program, observed, cycle=(), most_ways=4096):
    """Each name's interval, or None if one is unknown, the evidence impossible or the ways many."""
    names = sorted(program.concluded)
    live = [
        rule
        for rule in program.belief_rules
        if all(holds(c, observed) for c in rule.conditions if c.atom.name in observed)
    ]
    about = {name: [rule for rule in live if rule.conclusion.atom.name == name] for name in names}
    if not all(about[name] or program.combine.get(name) == "causes" for name in names):
        return None
    causes = [[n] for n in names if program.combine.get(n) == "causes" and n not in cycle]
    worlds = [dict(zip(names, w, strict=True)) for w in product([True, False], repeat=len(names))]
    worlds = [world for world in worlds if observed.items() <= world.items()]
    rows, keys, weights = {}, [], []
    for world in worlds:
        groups = [*causes, cycle] if cycle else causes
        weights.append(prod(caused([r for n in g for r in about[n]], world, g) for g in groups))
        keys.append([])
        for name in (name for name in names if program.combine.get(name) != "causes"):
            applying = [r for r in about[name] if all(holds(c, world) for c in r.conditions)]
            way = evidence if program.combine.get(name) == "evidence" else likeliest
            keys[-1].append((name, *map(world.get, parents(about[name]))))
            rows[keys[-1][-1]] = way(about[name], applying)
    if prod(map(len, rows.values())) > most_ways:
        return None
    found = {name: [] for name in names if name not in observed}
    for way in product(*rows.values()):
        filled = dict(zip(rows, way, strict=True))
        joint = [
            weight * prod(filled[key] if world[key[0]] else 1 - filled[key] for key in own)
            for world, own, weight in zip(worlds, keys, weights, strict=True)
        ]
        for name in found if sum(joint) > 0 else ():
            found[name].append(
                sum(p for p, w in zip(joint, worlds, strict=True) if w[name]) / sum(joint)
            )
    return {n: (min(ends), max(ends)) for n, ends in found.items()} if all(found.values()) else None
